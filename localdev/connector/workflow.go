package connector

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/localdev/client/retry"
	"perch/localdev/connector/toolkit"
	"perch/localdev/connector/toolkit/workflow"
	"perch/localdev/docfiles"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fault"
	"perch/shared/fleet"
	"perch/shared/gateway"
	"perch/shared/knowledge"
	"perch/shared/mcp"
)

const maxWorkflowDepth = 4

// host lets a workspace tool call the connector's other tools, with no more
// rights than the client has.
type host struct {
	caller
	// began is set once a workflow has started a run.
	began bool
	// listed holds every tool, once one that runs elsewhere is asked for.
	listed []mcp.Object
}

func (h *host) Signature(ctx context.Context, name string) (signature workflow.Signature, err error) {
	if h.isWorkspaceTool(name) {
		t, err := toolkit.Find(h.toolsOn(h.folders), name)
		if err != nil {
			return signature, err
		}
		err = json.Unmarshal(mcp.Encode(t.Input), &signature)
		return signature, err
	}
	if h.listed == nil {
		if h.listed, err = h.allTools(ctx); err != nil {
			return signature, err
		}
	}
	i := slices.IndexFunc(h.listed, func(t mcp.Object) bool { return t.Text("name") == name })
	if i < 0 {
		return signature, fault.NotFound("There is no tool %q", name)
	}
	err = json.Unmarshal(h.listed[i]["inputSchema"], &signature)
	return signature, err
}

// Index is part of the calling tool's own work, and so is not recorded apart from it.
func (h *host) Index(ctx context.Context, file knowledge.Content) (knowledge.Upload, error) {
	perch, err := h.perch.client(ctx, true)
	if err != nil {
		return knowledge.Upload{}, err
	}
	upload, err := docfiles.Send(ctx, perch, file)
	if retry.Unauthorized(err) || h.perch.unsent(err) {
		h.perch.forget()
	}
	if refusal, refused := errors.AsType[*v1.Error](err); refused {
		return upload, &fault.Error{Kind: fault.Kind(refusal.Status), Message: refusal.Message}
	}
	return upload, err
}

// CustomInstructions reads the gateway's prompt, which every key may.
func (h *host) CustomInstructions(ctx context.Context) (string, error) {
	result, err := h.perch.forward(ctx, mcp.Message{Method: mcpgo.MethodPromptsGet, Params: mcp.Object{}.With("name", gateway.InstructionsPrompt)}, h.on)
	if refusal, ok := mcp.AsError(err); ok && refusal.Code == mcpgo.INVALID_PARAMS { // there are none
		return "", nil
	}
	if messages := result.Objects("messages"); len(messages) > 0 {
		return messages[0].Object("content").Text("text"), nil
	}
	return "", err
}

func toolCall(name string, args json.RawMessage) mcp.Message {
	return mcp.Message{Method: mcpgo.MethodToolsCall, Params: mcp.Object{"arguments": args}.With("name", name)}
}

// valueOf is a tool's result as expressions see it.
func valueOf(result mcp.Object, err error) (json.RawMessage, error) {
	text := textOf(result)
	if err == nil && result.Flag("isError") {
		var said mcp.Object
		_ = json.Unmarshal([]byte(text), &said) // another server's may be plain text
		err = errors.New(cmp.Or(said.Text("error"), text))
	}
	refusal, refused := mcp.AsError(err)
	switch {
	case refused:
		return nil, fmt.Errorf("%w%s", err, refusal.LinksAsText())
	case err != nil:
		return nil, err
	case json.Valid([]byte(text)):
		return json.RawMessage(text), nil
	case result["structuredContent"] != nil:
		return result["structuredContent"], nil
	}
	return mcp.Encode(text), nil
}

// Invoke makes a step, just as the client would make the call. A step that is held waits for its answer.
func (w workflowRun) Invoke(ctx context.Context, name string, args json.RawMessage) (json.RawMessage, error) {
	for {
		if err := w.checkStops(ctx); err != nil {
			return nil, err
		}
		result, err := w.call(ctx, toolCall(name, args))
		if _, held := gateway.HoldIn(result); held {
			continue // Perch has waited, and will again
		}
		result, note := gateway.TakeNote(result)
		if note != "" {
			*w.notes = append(*w.notes, name+": "+note)
		}
		value, err := valueOf(result, err)
		if err != nil {
			return nil, cmp.Or(w.checkStops(ctx), err)
		}
		return value, nil
	}
}

// checkStops halts a workflow, past any catch, if its run or one that started it is stopped.
func (w workflowRun) checkStops(ctx context.Context) error {
	for _, on := range append([]run{w.on}, w.parents...) {
		if signal := w.signal(ctx, on); signal.StopInForce {
			return &workflow.Halt{Reason: signal.Reason, Stopped: true}
		}
	}
	return nil
}

// workflowRun is the run on which a workflow's steps are recorded.
type workflowRun struct {
	*host
	name, agentID, agentName string
	// firstNote is where its own begin among the caller's notes.
	firstNote int
}

// Begin goes on without Perch if that is down, as the steps themselves do.
func (h *host) Begin(ctx context.Context, name string) (toolkit.Run, error) {
	if len(h.parents) >= maxWorkflowDepth {
		return nil, fault.Invalid("name", "Workflow %s was not run: workflows may call each other at most %d deep", name, maxWorkflowDepth)
	}
	h.began = true
	steps := caller{connector: h.connector, on: run{agent: h.on.agent, id: fleet.NewRunID(), given: true, leavesMessages: true}, folders: h.folders, parents: append([]run{h.on}, h.parents...)}
	steps.notes = cmp.Or(h.notes, new([]string))
	agent, err := ask[v1.Registered](ctx, h.connector, steps.on, http.MethodPost, "/agents/register", v1.Registration{Name: h.on.agent, KeepProfile: true})
	w := workflowRun{host: &host{caller: steps, listed: h.listed}, name: name, agentID: agent.ID, agentName: cmp.Or(agent.Name, h.on.agent), firstNote: len(*steps.notes)}
	if err == nil {
		w.reportState(ctx, v1.Report{Kind: fleet.KindStatus, State: fleet.Running, Message: "Workflow " + name, Origin: h.origin(), Control: v1.Control{Enforced: true}})
	}
	return w, nil
}

func (w workflowRun) Identity() toolkit.Identity {
	return toolkit.Identity{ID: w.on.id, Agent: w.agentName, AgentID: w.agentID}
}

func (w workflowRun) Notes() []string { return (*w.notes)[w.firstNote:] }

func (w workflowRun) End(ctx context.Context, err error) {
	last := v1.Report{Kind: fleet.KindStatus, State: fleet.Completed, Message: "Workflow " + w.name + " finished"}
	if halt, ok := errors.AsType[*workflow.Halt](err); (ok && halt.Stopped) || ctx.Err() != nil {
		last.State, last.Message = fleet.Stopped, "Workflow "+w.name+" was stopped"
	} else if err != nil {
		last = v1.Report{Kind: fleet.KindError, Message: clip("Workflow " + w.name + ": " + err.Error())}
	}
	last.End = true
	w.reportState(ctx, last)
}

func (w workflowRun) reportState(ctx context.Context, r v1.Report) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askTimeout)
	defer cancel()
	if err := w.report(ctx, w.on, r); err != nil {
		w.Log.Warn("a workflow's state was not reported", "workflow", w.name, "err", err)
	}
}
