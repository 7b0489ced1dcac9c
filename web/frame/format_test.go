package frame

import (
	"testing"
	"time"

	"perch/shared/base/figure"
)

func TestFiguresReadAsAPersonWouldSayThem(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{relative(9 * time.Second), "just now"},
		{relative(59 * time.Second), "59s ago"},
		{relative(time.Minute), "1m ago"},
		{relative(-90 * time.Minute), "in 1h"},
		{relative(49 * time.Hour), "2d ago"},
		{string(compact(999)), "999"},
		{string(compact(1999)), `<span class="rounded" title="1,999">2k</span>`},
		{string(shortCost(figure.Cost{Told: 0.00003})), "$0.00003"},
		{string(shortCost(figure.Cost{Told: 1.2345})), `<span class="rounded" title="$1.2345">$1.23</span>`},
		{string(millis(1999)), `<span class="rounded" title="1.999s">2s</span>`},
		{string(percent(0.001)), `<span class="rounded" title="0.1%">&lt;1%</span>`},
		{string(diff("-<a>\n+b\n c")), "<pre class=\"diff\"><del>-&lt;a&gt;\n</del><ins>+b\n</ins> c</pre>"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
