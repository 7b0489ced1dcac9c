package tool_test

import (
	"context"
	"encoding/json"
	"testing"

	"perch/shared/base/fault"
	"perch/shared/mcp/tool"
)

type arguments struct {
	Name   string   `json:"name"`
	Labels []string `json:"labels,omitempty"`
	Grace  *int     `json:"grace,omitempty" minimum:"1"`
	Dry    bool     `json:"dry,omitempty"`
	Mode   string   `json:"mode,omitempty" enum:"fast,slow"`
	Extra  any      `json:"extra,omitempty"`
}

var echo = tool.Define(tool.Spec{Name: "echo"}, func(_ context.Context, _ struct{}, in arguments) (arguments, error) { return in, nil })

func TestASchemaHasOneTypeForEachValue(t *testing.T) {
	const want = `{"type":"object","properties":{"dry":{"type":"boolean"},"extra":{},"grace":{"type":"integer","minimum":1},` +
		`"labels":{"type":"array","items":{"type":"string"}},"mode":{"type":"string","enum":["fast","slow"]},"name":{"type":"string"}},"required":["name"]}`
	if got := echo.MCP().RawInputSchema; string(got) != want {
		t.Errorf("got %s", got)
	}
}

var calls = map[string]string{
	`{"name":"007","grace":"40","dry":"true","labels":"[\"1\"]","extra":"2"}`: `{"name":"007","labels":["1"],"grace":40,"dry":true,"extra":"2"}`,
	`{"name":"","grace":4e1,"mode":"","labels":null,"unknown":1,"Dry":true}`:  `{"name":"","grace":40,"dry":true}`,
	`"{\"name\":\"a\"}"`:            `{"name":"a"}`,
	`null`:                          "name is required",
	`[]`:                            "arguments must be an object",
	`{"name":7}`:                    `{"name":"7"}`,
	`{"name":"a","grace":"lots"}`:   `grace must be a whole number, not "lots"`,
	`{"name":"a","grace":1.5}`:      "grace must be a whole number, not 1.5",
	`{"name":"a","grace":0}`:        "grace must be at least 1",
	`{"name":"a","labels":["",[]]}`: "labels[1] must be a string, not an array",
	`{"name":"a","mode":"fest"}`:    `Invalid mode 'fest'. Valid: ["fast", "slow"]`,
}

func TestArgumentsAreConvertedOnlyWhereTheyParseCleanly(t *testing.T) {
	for args, want := range calls {
		out, err := echo.Call(t.Context(), struct{}{}, json.RawMessage(args))
		got, _ := json.Marshal(out)
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("%s gave %s, want %s", args, got, want)
		}
	}
}

func TestAnArrayIsStructuredUnderItems(t *testing.T) {
	result, err := tool.Result([]string{"a"})
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := json.Marshal(result); string(got) != `{"content":[{"type":"text","text":"[\"a\"]"}],"structuredContent":{"items":["a"]}}` {
		t.Errorf("got %s", got)
	}
}

func FuzzArguments(f *testing.F) {
	for args := range calls {
		f.Add([]byte(args))
	}
	f.Fuzz(func(t *testing.T, args []byte) {
		if _, err := echo.Call(t.Context(), struct{}{}, args); err != nil && !fault.Is(err, fault.KindInvalid) {
			t.Errorf("%s: %v", args, err)
		}
	})
}
