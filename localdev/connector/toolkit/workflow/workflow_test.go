package workflow

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"perch/localdev/connector/toolkit/jinja"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, jinja.WorkerArg) {
		jinja.Serve(os.Stdin, os.Stdout)
		return
	}
	m.Run()
}

// tools has say, which returns its v; flaky, which works the third time; boom; halt and big.
type tools struct {
	engine *jinja.Engine
	calls  []string
}

func newTools(t *testing.T) *tools {
	f := &tools{engine: jinja.New(time.Minute)}
	t.Cleanup(f.engine.Close)
	return f
}

func (f *tools) host() Host {
	scope := func(map[string]bool) (jinja.Scope, error) { return jinja.Scope{Values: map[string]any{}}, nil }
	return Host{Engine: f.engine, Scope: scope, Call: func(_ context.Context, tool string, args json.RawMessage) (json.RawMessage, error) {
		var in struct{ V json.RawMessage }
		err := json.Unmarshal(args, &in)
		switch f.calls = append(f.calls, tool+string(in.V)); {
		case tool == "boom", tool == "flaky" && len(f.calls) < 3:
			return nil, errors.New("it broke")
		case tool == "halt":
			return nil, &Halt{Reason: "stopped", Stopped: true}
		case tool == "big":
			return json.Marshal(strings.Repeat("x", maxLoopBytes/2))
		}
		return in.V, err
	}}
}

// run returns the calls made, and then the output or the error.
func (f *tools) run(ctx context.Context, text, inputs string) string {
	f.calls = nil
	w, err := Parse(text)
	if err == nil {
		err = w.Check(ctx, f.engine, func(string) (Signature, error) { return Signature{}, nil })
	}
	var bound map[string]any
	if err == nil {
		bound, err = w.Bind(json.RawMessage(inputs))
	}
	var report Report
	if err == nil {
		report, err = w.Run(ctx, f.host(), bound)
	}
	if err != nil {
		return strings.Join(f.calls, " ") + " ! " + err.Error()
	}
	return strings.Join(f.calls, " ") + " = " + string(report.Output)
}

func TestStepsLoopBranchAndHandleErrors(t *testing.T) {
	f := newTools(t)
	for _, c := range [][2]string{
		{"- {id: a, tool: say, with: {v: [1, 2]}}\n- {tool: say, with: {v: '{{ steps.a[1] * 2 }}'}}", "say[1,2] say4 = 4"},
		{"- {id: a, tool: say, with: {v: '{{ 6 }} {{ x }}'}, if: 1 > 2}\n- {tool: say, with: {v: '{{ steps.a is none }}'}}", "saytrue = true"},
		{"- {tool: say, if: false}\n- {tool: say, if: '{{ [] }}'}\n- {tool: say, with: {v: 1}, if: true}", "say1 = 1"},
		{"- {tool: say, for_each: [5, 6, 7], if: item != 6, with: {v: '{{ item + index }}'}}", "say5 say9 = [5,9]"},
		{"- {for_each: '[1, 2]', as: n, steps: [{tool: say, for_each: [10, 20], with: {v: '{{ n + item }}'}}]}", "say11 say21 say12 say22 = [[11,21],[12,22]]"},
		{"- {tool: say, for_each: '7'}", " ! step say (line 2): for_each needs a list, not 7"},
		{"- {Tool: flaky, retries: '2', with: {v: 1}}", "flaky1 flaky1 flaky1 = 1"},
		{"- {tool: boom, retries: 1}\n- {tool: say}", "boom boom ! step boom (line 2): it broke"},
		{"- {id: a, tool: boom, on_error: continue}\n- {tool: say, with: {v: '{{ errors.a }}'}}", `boom say"it broke" = "it broke"`},
		{"- {steps: [{tool: boom}, {tool: say}], catch: [{tool: say, with: {v: '{{ error }}'}}]}", `boom say"it broke" = "it broke"`},
		{"- {tool: boom, catch: [{fail: 'gave up: {{ error }}'}]}", "boom ! step line 2 (line 2): gave up: it broke"},
		{"- {tool: halt, retries: 3, on_error: continue, catch: [{tool: say}]}\n- {tool: say}", "halt ! step halt (line 2): stopped"},
		{"- {tool: big, for_each: [1, 2, 3], on_error: continue}", "big big ! the results of step big (line 2) passed the limit of 16 MiB for one loop"},
		{"- {id: a, tool: say, with: {v: 9007199254740993}}\noutput: {n: '{{ steps.a }}'}", `say9007199254740993 = {"n":9007199254740993}`},
		{"- {id: a, tool: say, with: {v: \"{{ '{{ 1 + 1 }}' }}\"}}\n- {tool: say, with: {v: '{{ steps.a }}'}}", `say"{{ 1 + 1 }}" say"{{ 1 + 1 }}" = "{{ 1 + 1 }}"`},
	} {
		if got := f.run(t.Context(), "steps:\n"+c[0], ""); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestRunIsBoundedInSteps(t *testing.T) {
	got := newTools(t).run(t.Context(), "steps: [{for_each: range(200) | list, on_error: continue, steps: [{tool: say, for_each: range(200) | list}]}]", "")
	if !strings.HasSuffix(got, "limit of 10000 steps") || strings.Count(got, "say") > maxStepsRun {
		t.Errorf("%d calls, ending in %s", strings.Count(got, "say"), got[max(0, len(got)-100):])
	}
}

func TestMistakeAnywhereRunsNothingAndNamesItsLine(t *testing.T) {
	f := newTools(t)
	for _, c := range [][2]string{
		{"- {tool: say, with: {v: '{{ 1 + }}'}}", "line 3"},
		{"- {tool: say, if: 1 | nofilter}", "line 3"},
		{"- {tool: say, with: {v: '{{ steps.later }}'}}\n- {id: later, tool: say}", "line 3: no earlier step has the id later"},
		{"- {tool: say, with: {v: '{{ inputs.x }}'}}", "line 3: there is no input x"},
		{"- {id: a, tool: say}\n- {id: a, tool: say}", "line 4: another step has the id a"},
		{"- {tool: say, fail: no}", "line 3: a step has exactly one"},
		{"- {tool: say, catch: [{tool: say, retries: 9}]}", "line 3: retries"},
		{"- {tool: say, args: {}}", `line 3: there is no key "args"`},
		{"- say", "line 3: a step is keys"},
		{"- tool: say\n  with:\n    v: {{ inputs.x }}", "line 5: put quotes around"},
		{"- tool: say\n  if: {{ inputs.x }}", "line 4: put quotes around"},
		{"- tool: say\n\tif: true", "line "},
		{"output: '{{ steps.none }}'", "line 3: no earlier step"},
	} {
		if got := f.run(t.Context(), "steps:\n- {tool: say}\n"+c[0], ""); !strings.HasPrefix(got, " ! ") || !strings.Contains(got, c[1]) {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestInputsAreTypedAndHaveDefaults(t *testing.T) {
	f := newTools(t)
	const text = "inputs:\n  n: {type: integer, required: true}\n  tag: {type: string, default: 1.10}\n  any:\nsteps: [{tool: say, with: {v: '{{ [inputs.n, inputs.tag, inputs.any] }}'}}]"
	for inputs, want := range map[string]string{
		`{"n":"7"}`: `= [7,"1.10",null]`, `{"n":1,"tag":"a","any":[]}`: `= [1,"a",[]]`, `{}`: "The input n is required", `{"n":1.5}`: "must be a whole number", `{"n":1,"m":2}`: `no input "m"`,
	} {
		if got := f.run(t.Context(), text, inputs); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", inputs, got, want)
		}
	}
}

func TestDryRunShowsWhatItCanAndCallsNothing(t *testing.T) {
	f := newTools(t)
	w, err := Parse("steps:\n- {id: a, tool: say, with: {v: '{{ inputs.n + 1 }}'}}\n- {tool: say, if: inputs.n > 5, with: {v: '{{ steps.a }}'}}")
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(w.Plan(t.Context(), f.host(), map[string]any{"n": 1}).Steps)
	const want = `[{"step":"a","tool":"say","status":"planned","with":{"v":2}},{"step":"say","tool":"say","status":"planned","with":{"v":"{{ steps.a }}"},"if":false}]`
	if err != nil || string(got) != want || len(f.calls) > 0 {
		t.Errorf("%s, %v, after calls %v", got, err, f.calls)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("inputs: {a: {type: string, default: 1}}\nsteps:\n- &s {id: a, tool: say, for_each: [1], with: {v: x}, catch: [{fail: no}]}\n- {<<: *s, id: b}\noutput: 1")
	f.Add("steps: [{steps: [~]}]")
	f.Fuzz(func(t *testing.T, text string) {
		if jinja.IsTemplate(text) || strings.Contains(text, "if") {
			text = strings.NewReplacer("{{", "", "{%", "", "if", "").Replace(text) // expressions have a target of their own
		}
		clean := newTools(t).run(t.Context(), text, "")
		if strings.Contains(clean, " ! ") || strings.ContainsAny(text, "\r\ufeff") || strings.ToValidUTF8(text, "") != text {
			return
		}
		if saved := newTools(t).run(t.Context(), "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"), ""); saved != clean {
			t.Errorf("as Windows saves it: %s\nclean: %s", saved, clean)
		}
	})
}
