package jinja

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, WorkerArg) {
		Serve(os.Stdin, os.Stdout)
		return
	}
	m.Run()
}

var scope = Scope{
	Values:   map[string]any{"n": 3, "who": map[string]any{"name": "kim", "items": []string{"a", "b"}, "none": nil}, "text": "{{ n }}"},
	Mappings: map[string]any{"docs": "{{ who.name }}/docs", "api": "{{ docs }}/api", "a": "{{ b }}", "b": "{{ a }}", "n": "hidden"},
}

func engine(t *testing.T, timeout time.Duration) *Engine {
	e := New(timeout)
	t.Cleanup(e.Close)
	return e
}

func TestExpressionsKeepTheirTypeAndTemplatesAreText(t *testing.T) {
	e := engine(t, time.Minute)
	for source, want := range map[string]string{
		"n * 2 + 1": `7`, "n > 2 and 'a' in who.items": `true`, "who.items | map('upper') | list": `["A","B"]`,
		"'many' if n > 1 else 'one'": `"many"`, "{'k': {'n': n}}": `{"k":{"n":3}}`, "range(1, n) | sum": `3`,
		"who.age | default(7)": `7`, "nobody is defined": `false`, "none or 1": `1`, "who.none == none": `true`, "n == none": `false`, "who.none is none": `true`, "api": `"kim/docs/api"`, "text": `"{{ n }}"`,
		"{{ n }} of {% for x in who.items %}{{ x }}{% endfor %}": `"3 of ab"`,
	} {
		if got, err := e.Render(t.Context(), Expression(source), scope); string(got) != want {
			t.Errorf("%s: got %s, %v", source, got, err)
		}
	}
}

// The results are those of Jinja 3.1.
func TestOperatorsGiveJinjasResultOrAnError(t *testing.T) {
	e := engine(t, time.Minute)
	for source, want := range map[string]string{
		"[1] * 3": `[1,1,1]`, "2 * who.items": `["a","b","a","b"]`, "3 * 'ab'": `"ababab"`, "'a' * -1": `""`, "[[1]] + who.items": `[[1],"a","b"]`,
		"-7 // 2": `-4`, "-7 % 3": `2`, "7.5 % 2": `1.5`, "7 / 2": `3.5`, "2 ** -1": `0.5`, "3 ** 39": `4052555153018976267`, "true + 1": `2`,
		"[1, 10] > [1, 9]": `true`, "n - 3": `0`, "who.items[0 - 1 + 1].upper()": `"A"`, "([2] * 2) | sum": `4`, "(nobody + 1) | default(5)": `5`,
		"{% set x = [0] * 2 %}{% for i in x * 2 if i < 1 %}{{ i + 1 }}{% endfor %}": `"1111"`,
		"{% macro m(a=-1 // 2) %}{{ a % 3 }}{% endmacro %}{{ m() }} {{ 2 ** 3 }}":   `"2 8"`,
		"2.5 | round": `2`, "3.5 | round": `4`, "(0 - 2.5) | round": `-2`, "2.675 | round(2)": `2.67`, "0.125 | round(2)": `0.12`, "25 | round(-1)": `20`,
		"2.1 | round(method='ceil')": `3`, "2.59 | round(1, 'floor')": `2.5`, "[0.5, 1.5] | map('round') | list": `[0,2]`, "9007199254740993 | round": `9007199254740993`,
		"{{ 2.5 | round }} {{ n | round }} {{ n | round(0, 'ceil') }}": `"2.0 3 3.0"`, "'abc' | round": `cannot compute "abc" | round`,
		"[9007199254740993, 0] | sum": `9007199254740993`, "[{'n': 1}, {'n': 2.5}] | sum(attribute='n', start=1)": `4.5`, "[1, 'a'] | sum": `cannot compute 1 + "a"`,
		"true | int": `1`, "true | float": `1`, "'%s: %03d%% %.1f %x' | format(3, 7.9, 2, 255)": `"3: 007% 2.0 ff"`, "'%d' | format('a')": `%d does not take "a"`,

		"[1] - 1": "cannot compute a list - 1", "'a' + 1.5": `cannot compute "a" + 1.5`, "who.none + 1": "cannot compute none + 1", "'10' > 9": `cannot compute "10" > 9`,
		"'%d' % 1": "cannot compute", "'1.50' * 2": "cannot compute", "2 ** 64": "64 bits", "3 > 2 > 1": "a < b and b < c", "{% if who * 2 %}{% endif %}": "an object * 2",
	} {
		got, err := e.Render(t.Context(), Expression(source), scope)
		if err == nil && string(got) != want || err != nil && (json.Valid([]byte(want)) || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %s, %v", source, got, err)
		}
	}
}

func TestTemplatesAreConfinedAndBounded(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte("secret"), 0o600); err != nil {
		t.Fatal(err)
	}
	e := engine(t, time.Minute)
	for source, want := range map[string]string{
		"{% include '" + file + "' %}":     "cannot include",
		"{% extends '" + file + "' %}":     "cannot include",
		"{% import '" + file + "' as x %}": "cannot include",
		"env.HOME":                         "env is undefined",
		"a":                                "needs itself",
		"n +":                              "syntax error",
		"1 / 0":                            "divided by zero",
		"1 % 0":                            "divided by zero",
		"range(1000000000)":                "limited to",
		"'x' * 2000000":                    "limit of 1 MiB",
		"{% for i in range(9999) %}{{ 'x' * 999 }}{% endfor %}":       "limit of 1 MiB",
		"range(999) | map('center', 1000000) | list | length":         "memory",
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}":             "too deep",
		strings.Repeat("(", 50000) + "1" + strings.Repeat(")", 50000): "too deep",
	} {
		if got, err := e.Render(t.Context(), Expression(source), scope); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %.60s, %v", source, got, err)
		}
	}
	if got, err := e.Render(t.Context(), "{{ n }}", scope); string(got) != "3" {
		t.Errorf("afterwards: %s, %v", got, err)
	}
}

func TestEndlessTemplateIsEnded(t *testing.T) {
	const endless = "{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% for c in r %}{% endfor %}{% endfor %}{% endfor %}"
	if _, err := engine(t, 100*time.Millisecond).Render(t.Context(), endless, Scope{}); err == nil || !strings.Contains(err.Error(), "limit of 100ms") {
		t.Error(err)
	}
}

func TestCheckFindsMistakesWithoutEvaluating(t *testing.T) {
	e := engine(t, time.Minute)
	for source, ok := range map[string]bool{"{{ later.value | length }}": true, "{{ x | no_such_filter }}": false, "{% if x %}": false} {
		if err := e.Check(t.Context(), []any{source}); (err == nil) != ok {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func FuzzExpressionEndsAndLeavesTheEngineWorking(f *testing.F) {
	f.Add("{% for i in range(3) %}{{ i % 0 }}{% endfor %}")
	f.Add("{{ [1, 'a'] | join(',') | upper }}")
	e := New(5 * time.Second)
	f.Cleanup(e.Close)
	f.Fuzz(func(t *testing.T, template string) {
		if value, err := e.Render(t.Context(), template, Scope{}); err == nil && !json.Valid(value) {
			t.Errorf("the result is not JSON: %s", value)
		}
		if value, err := e.Render(t.Context(), "{{ 1 + 1 }}", Scope{}); err != nil || string(value) != "2" {
			t.Errorf("afterwards: %s, %v", value, err)
		}
	})
}
