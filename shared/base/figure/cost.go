package figure

import "strings"

// Cost is what some tokens cost, as far as that is known. Its forms mark an
// estimate as one, and never show tokens without a price as free.
type Cost struct {
	// Told and Estimated are in US dollars, and are for different tokens.
	Told, Estimated float64
	// UnpricedTokens came with no cost, for a model with no known price.
	UnpricedTokens int64
}

// Total is the told and the estimated cost together.
func (c Cost) Total() float64 { return c.Told + c.Estimated }

// Known reports whether there is anything to say of the cost.
func (c Cost) Known() bool { return c != Cost{} }

// Priced is the cost without its unpriced tokens.
func (c Cost) Priced() Cost { return Cost{Told: c.Told, Estimated: c.Estimated} }

// Unpriced is the rest of the cost.
func (c Cost) Unpriced() Cost { return Cost{UnpricedTokens: c.UnpricedTokens} }

// String is the short form: "$1.20", "$1.20 est.", "$1.20 + unpriced",
// "unpriced", or a dash if nothing is known.
func (c Cost) String() string {
	var parts []string
	if c.Estimated != 0 {
		parts = append(parts, Dollars(c.Total())+" est.")
	} else if c.Told != 0 {
		parts = append(parts, Dollars(c.Told))
	}
	if c.UnpricedTokens != 0 {
		parts = append(parts, "unpriced")
	}
	return joinCost(parts)
}

// Exact gives each figure in full: "$2.00 + $1.2045 estimated + 1,200 unpriced tokens".
func (c Cost) Exact() string {
	var parts []string
	if c.Told != 0 {
		parts = append(parts, ExactDollars(c.Told))
	}
	if c.Estimated != 0 {
		parts = append(parts, ExactDollars(c.Estimated)+" estimated")
	}
	if c.UnpricedTokens != 0 {
		parts = append(parts, Plural(c.UnpricedTokens, "unpriced token"))
	}
	return joinCost(parts)
}

func joinCost(parts []string) string {
	if len(parts) == 0 {
		return "–"
	}
	return strings.Join(parts, " + ")
}
