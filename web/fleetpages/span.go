package fleetpages

import (
	"encoding/json"
	"slices"

	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/trace"
	"perch/web/frame"
)

// openMessages is how many of the last messages of a model's input are shown unfolded.
const openMessages = 4

// traceView is a run's spans, with one of them open.
type traceView struct {
	Tree spanTree
	Span spanView
}

type spanView struct {
	Row spanRow
	trace.Span
	// KeepsContent is the workspace's setting. Withheld is set if the span has content that the reader may not see.
	KeepsContent, Withheld bool
	// Earlier and Recent are the span's input, split where a reader is likely to start.
	Earlier, Recent []trace.Message
}

// traceOf returns nil for a run that has no spans. It opens the span that the address names, else the first failure.
func (p pages) traceOf(r *frame.Request, run fleet.RunView) (*traceView, error) {
	tree, err := p.traces.Tree(r.Context(), r.Workspace, run.AgentID, run.ID)
	if err != nil || len(tree.Nodes) == 0 {
		return nil, err
	}
	selected := max(tree.FirstFailure, 0)
	if key := r.URL.Query().Get("span"); key != "" {
		selected = findSpan(tree, key)
	}
	if selected < 0 {
		return nil, fault.NotFound("This run has no such span")
	}
	view := &traceView{Tree: newSpanTree(tree, selected, treePlace{page: runURL(run.AgentID, run.ID), folded: r.URL.Query()["fold"]})}
	row := view.Tree.Rows[slices.IndexFunc(view.Tree.Rows, func(row spanRow) bool { return row.Selected })]
	view.Span, err = p.openSpan(r, tree, row)
	return view, err
}

func (p pages) openSpan(r *frame.Request, tree *trace.Tree, row spanRow) (spanView, error) {
	ctx := r.Context()
	settings, err := p.traces.Settings(ctx, r.Workspace)
	if err != nil {
		return spanView{}, err
	}
	details, err := p.traces.Details(ctx, []trace.Node{row.Node})
	if err != nil {
		return spanView{}, err
	}
	view := spanView{Row: row, Span: details[0], KeepsContent: settings.KeepContent, Withheld: row.HasContent && !tree.ShowsContentTo(r.Principal)}
	if !row.HasContent || view.Withheld {
		return view, nil
	}
	view.Content, err = p.traces.Content(ctx, r.Principal, tree, row.Node)
	if view.Content != nil {
		split := max(0, len(view.Content.Input)-openMessages)
		view.Earlier, view.Recent = view.Content.Input[:split], view.Content.Input[split:]
	}
	return view, err
}

// Notes is all that was cut from the span, or changed to place it.
func (v spanView) Notes() []string {
	notes := slices.Concat(v.Row.Cuts, v.Cuts)
	slices.Sort(notes)
	return slices.Compact(notes)
}

// Repeats reports whether the span tells of tokens that others account for.
func (v spanView) Repeats() bool { return v.Usage.Tokens() > v.Row.Counted.Tokens() }

// payload shows a tool's arguments or result: text as it is, and other JSON indented.
func payload(value json.RawMessage) string {
	var plain string
	if string(value) != "null" && json.Unmarshal(value, &plain) == nil {
		return plain
	}
	return frame.IndentJSON(value)
}
