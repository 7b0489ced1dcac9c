// Package tool defines an MCP tool from a Go function: its input struct is the
// schema, and its result or error becomes what the model reads. It owns no
// tools and no transport; the MCP endpoint and the connector each keep a table of them.
package tool

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/mark3labs/mcp-go/mcp"

	"perch/shared/base/text"
)

// Spec is what a model is told about a tool.
type Spec struct {
	Name string
	// Description says when to call the tool.
	Description string
	// Example is a JSON object of arguments, for help texts and the reference.
	Example string

	ReadOnly    bool // changes nothing
	Destructive bool // may undo or end something, not only add
	Idempotent  bool // a second identical call changes nothing more
	OpenWorld   bool // reaches beyond Perch and the workspace
}

// Tool is a callable tool. C is what its host knows about each call, such as
// who is calling.
type Tool[C any] struct {
	Spec
	Input *Schema
	// Call decodes the arguments and runs the tool.
	Call func(ctx context.Context, call C, args json.RawMessage) (any, error)
}

// Define makes a tool of run. The fields of In are its arguments: those
// without omitempty are required, and the tags doc, enum, minimum and maximum
// describe them.
func Define[C, In, Out any](spec Spec, run func(context.Context, C, In) (Out, error)) Tool[C] {
	schema := schemaOf(reflect.TypeFor[In]())
	return Tool[C]{Spec: spec, Input: schema, Call: func(ctx context.Context, call C, args json.RawMessage) (any, error) {
		var in In
		if err := schema.DecodeArguments(args, &in); err != nil {
			return nil, err
		}
		return run(ctx, call, in)
	}}
}

// MCP returns the tool as tools/list shows it.
func (t Tool[C]) MCP() mcp.Tool {
	schema, _ := json.Marshal(t.Input) // a Schema always encodes
	listed := mcp.NewToolWithRawSchema(t.Name, t.Description, schema)
	listed.Annotations = mcp.ToolAnnotation{ReadOnlyHint: &t.ReadOnly, OpenWorldHint: &t.OpenWorld}
	if !t.ReadOnly { // the protocol gives these two no meaning otherwise
		listed.Annotations.DestructiveHint, listed.Annotations.IdempotentHint = &t.Destructive, &t.Idempotent
	}
	return listed
}

// Result gives a tool's output as JSON text and as structured content. The
// latter must be an object, so an array goes under "items". An output that is
// already a result passes through.
func Result(out any) (*mcp.CallToolResult, error) {
	if result, ok := out.(*mcp.CallToolResult); ok {
		return result, nil
	}
	data, err := text.JSON(out)
	if err != nil {
		return nil, fmt.Errorf("encode tool result: %w", err)
	}
	structured := json.RawMessage(data)
	if data[0] == '[' {
		structured = fmt.Appendf(nil, `{"items":%s}`, data)
	}
	return mcp.NewToolResultStructured(structured, string(data)), nil
}

// Failure is the result of a tool that failed, with a message for the model.
func Failure(message string) *mcp.CallToolResult {
	result, _ := Result(struct { // a string always encodes
		Error string `json:"error"`
	}{message})
	result.IsError = true
	return result
}
