package fleet

import (
	"context"
	"slices"

	"perch/shared/access"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// Events lists an agent's events of some kinds, newest first. With no kinds it
// is the agent's activity: statuses, errors and tool calls. A status that is an
// error comes with KindError. Usage is only in a run's Timeline.
func (s *Service) Events(ctx context.Context, by access.Principal, agentID string, r paging.Request, kinds ...Kind) (paging.Of[Event], error) {
	agent, err := s.Profile(ctx, by.Workspace, agentID)
	if err != nil {
		return paging.Of[Event]{}, err
	}
	if len(kinds) == 0 {
		kinds = []Kind{KindStatus, KindError, KindToolCall}
	}
	queries := make([]table.Query, len(kinds))
	for i, kind := range kinds {
		queries[i] = table.Query{PK: agent.ref().eventsPK(), Prefix: eventPrefixes[kind], Reverse: true}
	}
	if slices.Equal(kinds, []Kind{KindError}) {
		return s.readErrors(ctx, by.Workspace, r, queries...)
	}
	return s.readEvents(ctx, by, r, queries...)
}

// Timeline lists a run's events of every kind, the latest to arrive first.
func (s *Service) Timeline(ctx context.Context, by access.Principal, agentID, runID string, r paging.Request) (paging.Of[Event], error) {
	run, err := s.Run(ctx, by.Workspace, agentID, runID)
	if err != nil {
		return paging.Of[Event]{}, err
	}
	at := ref{by.Workspace, run.AgentID}
	events, err := s.readEvents(ctx, by, r, table.Query{Index: table.ByA, PK: at.runPK(runID), Reverse: true})
	if err != nil {
		return paging.Of[Event]{}, err
	}
	return events, s.addMessageStatuses(ctx, at, run.Run, events.Rows)
}

// Feed lists the activity of all a workspace's agents, the latest to arrive first.
func (s *Service) Feed(ctx context.Context, by access.Principal, r paging.Request) (paging.Of[Event], error) {
	return s.readEvents(ctx, by, r, feeds(by.Workspace)...)
}

func feeds(workspace string) []table.Query {
	queries := []table.Query{errorFeed(workspace)}
	for shard := range feedShards {
		queries = append(queries, table.Query{Index: table.ByB, PK: feedPK(workspace, shard), Reverse: true})
	}
	return queries
}

// Errors lists the errors of all a workspace's agents, the latest to arrive first.
func (s *Service) Errors(ctx context.Context, workspace string, r paging.Request) (paging.Of[Event], error) {
	return s.readErrors(ctx, workspace, r, errorFeed(workspace))
}

func errorFeed(workspace string) table.Query {
	return table.Query{Index: table.ByB, PK: errorFeedPK(workspace), Reverse: true}
}
