package teamfile_test

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"perch/localdev/config/teamfile"
)

func roundTrip(t *testing.T, text string) {
	t.Helper()
	want := map[string]any{"instructions": text, "policy": map[string]any{"keys": map[string]any{text: []any{text}}}}
	encoded, _ := json.Marshal(want)
	written, err := teamfile.FromJSON(encoded)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	file, err := teamfile.Parse(written)
	if err != nil {
		t.Fatalf("%q: %v in\n%s", text, err, written)
	}
	var got map[string]any
	back, err := file.JSON()
	if err != nil || json.Unmarshal(back, &got) != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%q came back as %s (%v) from\n%s", text, back, err, written)
	}
}

func TestAnyTextComesBackFromTheFile(t *testing.T) {
	pieces := []string{" ", "\t", "\n", "\r\n", "#", ": ", "- ", "no", "null", "~", "007", "1e3", "2027-01-01", "<<", "é", "\u2028", "\u0085", "\ufeff", `"`, "'", `\`, "${A}", "*a", "|", "---", "a"}
	dice := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var text strings.Builder
		for range dice.IntN(6) {
			text.WriteString(pieces[dice.IntN(len(pieces))])
		}
		roundTrip(t, text.String())
	}
}

func TestOnlyAddressesAndSecretsTakeVariables(t *testing.T) {
	file, err := teamfile.Parse([]byte("instructions: ${A}\nservers:\n- name: ${A}\n  clientSecret: ${A}\n  headers: {X: '${A}${B}', Y: '1${A}'}\n"))
	if err != nil {
		t.Fatal(err)
	}
	unset, err := file.Fill(func(name string) string { return map[string]string{"A": `x: "y`}[name] })
	got, _ := file.JSON()
	want := `{"instructions":"${A}","servers":[{"clientSecret":"x: \"y","headers":{"X":"${A}${B}","Y":"1x: \"y"},"name":"${A}"}]}`
	if strings.TrimSpace(string(got)) != want || err != nil || !reflect.DeepEqual(unset, []teamfile.Unset{{Name: "B", Line: 5}}) {
		t.Errorf("got %s, %v, %v", got, unset, err)
	}
}

func FuzzFile(f *testing.F) {
	f.Add("rules:\n- name: a\n  webhook_url: ${A}\n")
	f.Fuzz(func(t *testing.T, text string) {
		if utf8.ValidString(text) {
			roundTrip(t, text)
		}
		file, err := teamfile.Parse([]byte(text))
		if err != nil {
			return
		}
		if _, err := file.Fill(strings.ToLower); err == nil && file.Line("rules[0].name") < 1 {
			t.Error("a path has no line")
		}
	})
}
