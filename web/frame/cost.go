package frame

import (
	"html/template"

	"perch/shared/base/figure"
)

// PricesPath is where an admin gives a model a price.
const PricesPath = "/settings/prices"

// Cost shows a cost rounded, with its exact figures on a hover or a tap. It can
// hold a link, so it must not stand inside a link or a summary: shortCost can.
func (v View) Cost(c figure.Cost) template.HTML {
	return v.withUnpriced(c, shortCost(c.Priced()), shortCost(c.Unpriced()))
}

// ExactCost is Cost with each figure in full.
func (v View) ExactCost(c figure.Cost) template.HTML {
	return v.withUnpriced(c, escaped(c.Priced().Exact()), escaped(c.Unpriced().Exact()))
}

// withUnpriced joins the two parts of a cost. For an admin, the unpriced one leads to the prices.
func (v View) withUnpriced(c figure.Cost, priced, unpriced template.HTML) template.HTML {
	if c.UnpricedTokens == 0 {
		return priced
	}
	if v.Admin() {
		unpriced = `<a href="` + PricesPath + `">` + unpriced + `</a>`
	}
	if !c.Priced().Known() {
		return unpriced
	}
	return priced + " + " + unpriced
}

func shortCost(c figure.Cost) template.HTML { return rounded(c.String(), c.Exact()) }

func escaped(text string) template.HTML { return template.HTML(template.HTMLEscapeString(text)) }
