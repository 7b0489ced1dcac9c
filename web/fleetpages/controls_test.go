package fleetpages

import (
	"testing"

	"perch/shared/base/fault"
)

func TestLengthsOfTimeAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]int{
		"": 0, "90s": 90, "15m": 900, "15 Min": 900, "1.5h": 5400, "1h30m": 5400, "1 hour 30 minutes": 5400, "2 hrs": 7200, "1 DAY": 86400,
	} {
		if got, err := parseSeconds("deadline", text); got != want || err != nil {
			t.Errorf("%q gave %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"15", "soon", "-5m", "1,5h", "500ms", "1 month", "0s", "367d", "12345678901s", "1e3s"} {
		got, err := parseSeconds("deadline", text)
		if refusal, ok := fault.As(err); !ok || refusal.Field != "deadline" {
			t.Errorf("%q gave %d, %v; want a refusal of the field", text, got, err)
		}
	}
}

func FuzzSavingAFormUnchangedKeepsItsTime(f *testing.F) {
	for _, seed := range []string{"1d 1s", "0.75 hours", "366d", "86399s", "", "90", "1h 30 minutes", "999999999d", "1s1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		seconds, _ := parseSeconds("", text)
		if again, err := parseSeconds("", formatSeconds(seconds)); again != seconds || err != nil {
			t.Errorf("%q is %d s, shown as %q, which is %d s (%v)", text, seconds, formatSeconds(seconds), again, err)
		}
	})
}
