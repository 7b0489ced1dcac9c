package frame

import (
	"testing"
	"time"
)

func TestFiguresReadAsAPersonWouldSayThem(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{relative(9 * time.Second), "just now"},
		{relative(59 * time.Second), "59s ago"},
		{relative(time.Minute), "1m ago"},
		{relative(-90 * time.Minute), "in 1h"},
		{relative(49 * time.Hour), "2d ago"},
		{Duration(0), "0ms"},
		{Duration(1250 * time.Millisecond), "1.2s"},
		{Duration(time.Minute - 1), "59.9s"},
		{Duration(61 * time.Second), "1m 1s"},
		{Duration(2*time.Hour + 30*time.Second), "2h"},
		{Duration(26 * time.Hour), "1d 2h"},
		{Compact(999), "999"},
		{Compact(1_250_000), "1.2M"},
		{Plural(1, "run"), "1 run"},
		{Plural(1200, "run"), "1,200 runs"},
		{Percent(0), "0%"},
		{Percent(0.001), "<1%"},
		{Dollars(0), "$0.00"},
		{Dollars(0.0042), "$0.0042"},
		{Dollars(1234.5), "$1,234.50"},
		{string(diff("-<a>\n+b\n c")), "<pre class=\"diff\"><del>-&lt;a&gt;\n</del><ins>+b\n</ins> c</pre>"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
