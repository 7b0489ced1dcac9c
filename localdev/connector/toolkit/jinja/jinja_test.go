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
		"who.age | default(7)": `7`, "nobody is defined": `false`, "who.none is none": `true`, "api": `"kim/docs/api"`, "text": `"{{ n }}"`,
		"{{ n }} of {% for x in who.items %}{{ x }}{% endfor %}": `"3 of ab"`,
	} {
		if got, err := e.Render(t.Context(), Expression(source), scope); string(got) != want {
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
		"1 % 0":                            "divide by zero",
		"range(1000000000)":                "limited to",
		"'x' * 2000000":                    "limit of 1 MiB",
		"{% for i in range(9999) %}{{ 'x' * 999 }}{% endfor %}":       "limit of 1 MiB",
		"('x' * 400000000) | length":                                  "memory",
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
