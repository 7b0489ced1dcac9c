package fleet

import (
	"context"
	"encoding/json"

	"perch/shared/store/migrate"
	"perch/shared/store/table"
)

// MoveStopAuthors makes an alias of the free text that format 1 kept as a stop's author.
var MoveStopAuthors = migrate.Step{Name: "stop-authors", Kind: runKind, Change: moveStopAuthor}

func moveStopAuthor(_ context.Context, it table.Item) ([]table.Op, error) {
	// The other fields stay raw, since later steps may need some that Run has lost.
	run, err := table.Decode[map[string]json.RawMessage](it)
	if err != nil || run["stop"] == nil {
		return nil, err
	}
	var stop StopRequest
	if err := json.Unmarshal(run["stop"], &stop); err != nil || stop.Verified || stop.By == "" {
		return nil, err
	}
	stop.Alias, stop.By = stop.By, ""
	if run["stop"], err = json.Marshal(stop); err != nil {
		return nil, err
	}
	return []table.Op{table.Put(it.With(run))}, nil
}

// MovePruneTasks gives the retention job the tasks that format 1 left to the sweep.
var MovePruneTasks = migrate.Step{Name: "prune-tasks", Kind: pruneKind, Change: movePruneTask}

func movePruneTask(_ context.Context, it table.Item) ([]table.Op, error) {
	if it.Due.Queue == RetentionQueue {
		return nil, nil
	}
	it.Due.Queue, it.Due.Wake = RetentionQueue, true
	return []table.Op{table.Put(it)}, nil
}
