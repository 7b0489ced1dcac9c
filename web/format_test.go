package web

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
		{duration(0), "0ms"},
		{duration(1250 * time.Millisecond), "1.2s"},
		{duration(time.Minute - 1), "59.9s"},
		{duration(61 * time.Second), "1m 1s"},
		{duration(2*time.Hour + 30*time.Second), "2h"},
		{duration(26 * time.Hour), "1d 2h"},
		{compact(999), "999"},
		{compact(1_250_000), "1.2M"},
		{plural(1, "run"), "1 run"},
		{plural(1200, "run"), "1,200 runs"},
		{percent(0), "0%"},
		{percent(0.001), "<1%"},
		{dollars(0), "$0.00"},
		{dollars(0.0042), "$0.0042"},
		{dollars(1234.5), "$1,234.50"},
		{string(diff("-<a>\n+b\n c")), "<pre class=\"diff\"><del>-&lt;a&gt;\n</del><ins>+b\n</ins> c</pre>"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
