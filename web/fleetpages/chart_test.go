package fleetpages

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestChartScalesBarsToARoundTop(t *testing.T) {
	c := newChart("Runs", "", "", []point{{label: "Mon", value: 30, bad: 10}, {label: "Tue"}, {label: "Wed", value: 0.01}}, inCounts)
	if want := []string{"40", "20", "0"}; !slices.Equal(c.Scale, want) {
		t.Errorf("scale is %v, want %v", c.Scale, want)
	}
	if first := c.Bars[0]; first.Height != 75 || first.BadHeight != 25 || first.Tip != "Mon: 30, of which 10 failed" {
		t.Errorf("the first bar is %+v", first)
	}
	if c.Bars[1].Height != 0 || c.Bars[2].Height < 1 {
		t.Errorf("nothing must look unlike a little: %+v", c.Bars[1:])
	}
}

func TestNoBarLeavesItsChart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		highest := rapid.Float64Range(1e-6, 1e12).Draw(t, "highest")
		for _, top := range []float64{roundTop(highest), roundSeconds(highest)} {
			if top < highest*0.999999 || top > highest*2.000001 {
				t.Fatalf("the top for %g is %g", highest, top)
			}
		}
	})
}
