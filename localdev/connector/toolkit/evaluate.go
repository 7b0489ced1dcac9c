package toolkit

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"perch/localdev/config"
	"perch/localdev/connector/toolkit/jinja"
	"perch/localdev/connector/toolkit/workspace"
	"perch/shared/base/fault"
	"perch/shared/mcp/tool"
)

const maxStateBytes = 256 << 10

var evaluateTools = sync.OnceValue(func() []Tool {
	return []Tool{
		tool.Define(tool.Spec{
			Name: "evaluate", ReadOnly: true, Example: `{"expression":"state.build | default(1)"}`,
			Description: "Evaluate a Jinja expression or template over workspace (root, name, roots), settings, state, now and the value_mappings. It reads no files.",
		}, evaluate),
		tool.Define(tool.Spec{
			Name: "set_state", Destructive: true, Idempotent: true, Example: `{"key":"build","value":42}`,
			Description: "Keep a JSON value for this workspace, across sessions; null removes it. Expressions read it as state.KEY.",
		}, setState),
	}
})

type evaluateInput struct {
	Expression string      `json:"expression" doc:"Such as 1 + 2, or text with {{ }} and {% %}"`
	Variables  tool.Object `json:"variables,omitempty" doc:"More names for the expression"`
}

type evaluated struct {
	Result json.RawMessage `json:"result"`
}

func evaluate(ctx context.Context, c Call, in evaluateInput) (evaluated, error) {
	source := in.Expression
	if err := fault.MaxBytes("expression", source, jinja.MaxSourceBytes); err != nil {
		return evaluated{}, err
	}
	if !jinja.IsTemplate(source) {
		source = jinja.Expression(source)
	}
	scope, err := c.scope(jinja.Names(source))
	if err != nil {
		return evaluated{}, err
	}
	var variables map[string]json.RawMessage
	_ = json.Unmarshal(in.Variables, &variables) // an object or absent, by its schema
	for name, value := range variables {
		scope.Values[name] = value
	}
	result, err := c.Engine.Render(ctx, source, scope)
	return evaluated{result}, err
}

type workspacePaths struct {
	Root  string           `json:"root"`
	Name  string           `json:"name"`
	Roots []workspace.Root `json:"roots"`
}

// scope returns what expressions can name, leaving out what neither these words nor a mapping could need.
func (c Call) scope(names map[string]bool) (scope jinja.Scope, err error) {
	dir := c.Workspace.Dir()
	scope = jinja.Scope{Mappings: map[string]any{}, Values: map[string]any{
		"workspace": workspacePaths{dir, filepath.Base(dir), c.Workspace.Roots()},
		"now":       c.Now().UTC().Format(time.RFC3339),
	}}
	for _, mapping := range c.Config.ValueMappings {
		scope.Mappings[mapping.Name] = mapping.Value
	}
	needed := jinja.Names(scope.Mappings)
	maps.Copy(needed, names)
	if needed["settings"] {
		if scope.Values["settings"], err = c.Config.Public(); err != nil {
			return scope, err
		}
	}
	if needed["state"] {
		scope.Values["state"], err = c.readState()
	}
	return scope, err
}

// ownFile is where Perch keeps something for this workspace, outside it.
func (c Call) ownFile(name string) (string, error) {
	dir := c.Workspace.Dir()
	if dir == "" {
		return "", workspace.ErrNone
	}
	return filepath.Join(c.Dirs.State, "workspaces", fmt.Sprintf("%.8x", sha256.Sum256([]byte(dir))), name), nil
}

func (c Call) readState() (map[string]json.RawMessage, error) {
	path, err := c.ownFile("state.json")
	if err != nil {
		return nil, err
	}
	state := map[string]json.RawMessage{}
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &state)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return state, nil
}

type stateEntry struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
}

func setState(_ context.Context, c Call, in stateEntry) (stateEntry, error) {
	if strings.TrimSpace(in.Key) == "" {
		return in, fault.Invalid("key", "key is empty")
	}
	path, err := c.ownFile("state.json")
	if err != nil {
		return in, err
	}
	// Each session in this workspace has a connector of its own.
	lock, err := config.Lock(path + ".lock")
	if err != nil {
		return in, err
	}
	defer lock.Close()
	state, err := c.readState()
	if err != nil {
		return in, err
	}
	state[in.Key] = in.Value
	if string(in.Value) == "null" {
		delete(state, in.Key)
	}
	data, err := json.Marshal(state)
	if err := fault.First(err, fault.MaxBytes("the workspace's state", string(data), maxStateBytes)); err != nil {
		return in, err
	}
	return in, config.WritePrivate(path, data)
}
