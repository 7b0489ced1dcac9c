package rest

import (
	"cmp"
	"context"
	"net/http"

	"perch/shared/access"
	"perch/shared/api/translate"
	v1 "perch/shared/api/v1"
	"perch/shared/base/fair"
	"perch/shared/fleet"
)

type fleetRoutes struct {
	fleet *fleet.Service
	// agentPages lets concurrent requests for one page share its reply. To encode it takes longer than to read it.
	agentPages *fair.Reads[*encodedList[AgentDetail]]
}

// FleetRoutes are the routes of agents, runs, reports, errors and stops.
func FleetRoutes(agents *fleet.Service) []Route {
	f := fleetRoutes{fleet: agents, agentPages: &fair.Reads[*encodedList[AgentDetail]]{}}
	return []Route{
		route(Spec{Pattern: "GET /agents", Need: access.Read, Summary: "List agents, the most recently seen first"}, f.listAgents),
		route(Spec{Pattern: "POST /agents/register", Need: access.Report, Summary: "Register an agent, or update the one of that name", Status: http.StatusCreated, AlsoStatus: http.StatusOK}, f.register),
		route(Spec{Pattern: "GET /agents/{id}", Need: access.Read, Summary: "Get an agent"}, f.getAgent),
		route(Spec{Pattern: "PATCH /agents/{id}", Need: access.Manage, Summary: "Change an agent's deadline or schedule"}, f.expect),
		route(Spec{Pattern: "DELETE /agents/{id}", Need: access.Manage, Summary: "Delete an agent and its history"}, f.deleteAgent),
		route(Spec{Pattern: "GET /agents/{id}/activity", Need: access.Read, Summary: "List an agent's or a run's events, newest first"}, f.activity),
		route(Spec{Pattern: "GET /agents/{id}/errors", Need: access.Read, Summary: "List an agent's errors, newest first"}, f.agentErrors),
		route(Spec{Pattern: "GET /agents/{id}/tool-calls", Need: access.Read, Summary: "List an agent's tool calls, newest first"}, f.toolCalls),
		route(Spec{Pattern: "GET /errors", Need: access.Read, Summary: "List the errors of all agents, newest first"}, f.errorFeed),
		route(Spec{Pattern: "GET /stats", Need: access.Read, Summary: "Get runs, tool calls, tokens and cost by hour or day"}, f.stats),

		route(Spec{Pattern: "POST /status", Need: access.Report, Summary: "Report a status"}, postReport[ofStatus](f.fleet)),
		route(Spec{Pattern: "PUT /agents/{id}/status", Need: access.Report, Summary: "Set an agent's status by hand"}, f.setStatus),
		route(Spec{Pattern: "POST /errors", Need: access.Report, Summary: "Report an error"}, postReport[ofError](f.fleet)),
		route(Spec{Pattern: "POST /tool-calls", Need: access.Report, Summary: "Report a tool call"}, postReport[ofToolCall](f.fleet)),
		route(Spec{Pattern: "POST /reports", Need: access.Report, Summary: "Send several reports of any kind, in order"}, f.postReports),

		route(Spec{Pattern: "POST /agents/{id}/stop", Need: access.Report, Summary: "Ask one run, or all live runs, to stop"}, f.requestStop),
		route(Spec{Pattern: "GET /agents/{id}/stop", Need: access.Read, Summary: "Get the newest stop request"}, f.latestStop),
		route(Spec{Pattern: "DELETE /agents/{id}/stop", Need: access.Manage, Summary: "Cancel a stop request"}, f.cancelStop),
		route(Spec{Pattern: "GET /stop-signal", Need: access.Read, Summary: "Check whether a run is to stop"}, f.stopSignal),
		route(Spec{Pattern: "POST /agents/{id}/messages", Need: access.Act, Summary: "Send a message to a live run", Status: http.StatusCreated}, f.sendMessage),
	}
}

// OfAgent is the path of a route about one agent.
type OfAgent struct {
	ID string `path:"id" doc:"The agent's id"`
}

type agentList struct {
	OfAgent
	Paging
}

// AgentDetail is an agent as REST shows it.
type AgentDetail struct {
	v1.Agent
	MetadataJSON *string `json:"metadata_json" doc:"The metadata, as JSON inside a string"`
}

func agentDetailOf(a fleet.AgentView) AgentDetail {
	return AgentDetail{translate.Agent(a), v1.Optional(string(a.Metadata))}
}

func (f fleetRoutes) listAgents(ctx context.Context, c access.Principal, in *struct {
	Paging
	Health []fleet.Health `query:"health" doc:"Filter by health: a comma-separated list"`
	Name   string         `query:"name" doc:"Filter by part of the name, ignoring case"`
}) (*encodedList[AgentDetail], error) {
	return f.agentPages.Do(ctx, c.Workspace+" "+in.url.RequestURI(), func(ctx context.Context) (*encodedList[AgentDetail], error) {
		agents, err := f.fleet.Agents(ctx, c.Workspace, fleet.Filter{Healths: in.Health, Name: in.Name}, in.whole())
		if err != nil {
			return nil, err
		}
		return encodeList(listOf(&in.Paging, agents, agentDetailOf))
	})
}

func (f fleetRoutes) getAgent(ctx context.Context, c access.Principal, in *OfAgent) (*reply[AgentDetail], error) {
	agent, err := f.fleet.Agent(ctx, c.Workspace, in.ID)
	return answer(agentDetailOf(agent), err)
}

type registered struct {
	Status int
	Body   v1.Registered
}

func (f fleetRoutes) register(ctx context.Context, c access.Principal, in *struct {
	Run  string `header:"X-Perch-Run"`
	Body v1.Registration
}) (*registered, error) {
	r := fleet.Registration{Name: in.Body.Name, Expectation: fleet.Expectation(in.Body.Expectation)}
	if !in.Body.KeepProfile {
		r.Description, r.Metadata = &in.Body.Description, &in.Body.Metadata
	}
	agent, created, err := f.fleet.Register(ctx, c, r)
	out := &registered{Status: http.StatusOK, Body: v1.Registered{ID: agent.ID, Name: agent.NameAsGiven(in.Body.Name), Created: created, RunID: cmp.Or(in.Run, fleet.NewRunID()), Notice: r.Notice(agent)}}
	if created {
		out.Status = http.StatusCreated
	}
	return out, err
}

func (f fleetRoutes) expect(ctx context.Context, c access.Principal, in *struct {
	OfAgent
	Body v1.Expectation
}) (*reply[AgentDetail], error) {
	if _, err := f.fleet.Expect(ctx, c, in.ID, fleet.Expectation(in.Body)); err != nil {
		return nil, err
	}
	return f.getAgent(ctx, c, &in.OfAgent)
}

func (f fleetRoutes) deleteAgent(ctx context.Context, c access.Principal, in *OfAgent) (*nothing, error) {
	_, err := f.fleet.DeleteAgent(ctx, c, in.ID)
	return nil, err
}
