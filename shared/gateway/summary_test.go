package gateway

import (
	"strings"
	"testing"
)

func TestALongTextIsRedactedWhereverItIsCut(t *testing.T) {
	const secret = "hunter2hunter2"
	for _, c := range []struct{ start, repeated, end, want string }{
		{`{"name":"PASSWORD","value":"` + secret + `","rows":[`, `"a\"\u00e9\\",`, `1]}`, `{"name":"PASSWORD","value":"[redacted]","rows":[`},
		{`{"log":"DB_PASS=` + secret + `\n`, `é\u00e9\\\"`, `"}`, `{"log":"DB_PASS=[redacted]`},
		{`{"password":"`, secret + `\n`, `","more":1}`, `{"password":"[redacted]"…`},
		{`DB_PASS=` + secret + "\n", `and so on `, ``, `DB_PASS=[redacted] and so on`},
	} {
		for shift := range len(c.repeated) + 1 {
			got := summarize(strings.Repeat(" ", shift)+c.start+strings.Repeat(c.repeated, redactedBytes/4)+c.end, nil)
			if !strings.HasPrefix(got, c.want) || !strings.HasSuffix(got, "…") || strings.Contains(got, "hunter") {
				t.Errorf("moved by %d, %s… gives %s", shift, c.start, got)
			}
		}
	}
}

func TestArgumentsAreToldApartByWhatTheySay(t *testing.T) {
	digest := digestOf([]byte(`{"a":[{"x":9007199254740993,"y":"é<"}],"b":null}`))
	if digestOf([]byte(`{ "b": null, "a": [{"y": "\u00e9\u003c", "x": 9007199254740993}] }`)) != digest {
		t.Error("another spelling has another digest")
	}
	if digestOf([]byte(`{"a":[{"x":9007199254740992,"y":"é<"}],"b":null}`)) == digest {
		t.Error("another number has the same digest")
	}
}
