package numfmt_test

import (
	"testing"

	"perch/shared/knowledge/extract/numfmt"
)

var cases = []struct {
	code  string
	value float64
	want  string
}{
	{"General", 0.1 + 0.2, "0.3"}, {"General", 1234567890123, "1234567890123"}, {"General", -1.0 / 3, "-0.3333333333"}, {"@", 7, "7"},
	{"0.00", 1.005, "1.01"}, {"0", 2.5, "3"}, {"0.0", -0.01, "0.0"}, {"#.##", 0.5, ".5"}, {"00000", 501, "00501"},
	{"#,##0", -1234567, "-1,234,567"}, {`#,##0.0,,"M"`, 1250000, "1.3M"}, {"0.0%", 0.125, "12.5%"},
	{`[$€-407]\ #,##0.00;[Red]\-[$€-407]\ #,##0.00`, -1234.5, "-€ 1,234.50"},
	{`_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)`, -12, "$ (12.00)"},
	{`_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)`, 0, "$ -"},
	{`[<=9999999]###\-####;\(###\)\ ###\-####`, 2025550123, "(202) 555-0123"}, {`0 "days"`, 3, "3 days"},
	{"0.00E+00", 12345, "1.23E+04"}, {"##0.0E+0", 0.0123, "12.3E-3"}, {"# ?/?", 1.5, "1 1/2"}, {"# ?/8", 0.4, "3/8"},
	{"yyyy-mm-dd", 45351, "2024-02-29"}, {"m/d/yy;@", 1, "1/1/00"}, {`[$-409]dddd, mmmm d, yyyy`, 45351, "Thursday, February 29, 2024"},
	{"DD.MM.YYYY HH:MM", 45351.75, "29.02.2024 18:00"}, {"h:mm:ss AM/PM", 0.5, "12:00:00 PM"}, {"[h]:mm", 1.5625, "37:30"},
	{"mm:ss.0", 61.25 / 86400, "01:01.3"}, {`yyyy"年"m"月"`, 45351, "2024年2月"}, {"yyyy", -1, "-1"},
}

func TestShow(t *testing.T) {
	for _, c := range cases {
		if got := numfmt.New(c.code).Show(c.value, false); got != c.want {
			t.Errorf("%v as %s is %q, want %q", c.value, c.code, got, c.want)
		}
	}
	if got := numfmt.New(numfmt.BuiltIn(14)).Show(43889, true); got != "2024-02-29" {
		t.Errorf("counting from 1904: %q", got)
	}
}

func FuzzShow(f *testing.F) {
	for _, c := range cases {
		f.Add(c.code, c.value)
	}
	f.Fuzz(func(t *testing.T, code string, value float64) {
		if shown := numfmt.New(code).Show(value, false); len(shown) > 100_000 {
			t.Errorf("%d bytes", len(shown))
		}
	})
}
