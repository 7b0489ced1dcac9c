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

// FileRuns puts the runs of format 1 in the lists and counts of their class.
var FileRuns = migrate.Step{Name: "run-classes", Kind: runKind, Change: fileRun}

func fileRun(_ context.Context, it table.Item) ([]table.Op, error) {
	run, err := decodeRun(it)
	if err != nil || run.Internal.Class != "" {
		return nil, err
	}
	if run.Health(run.LastSeen) != Done || it.Due.Queue != "" {
		// Its class depends on its siblings and on the time, so the sweep files it.
		if it.Due.Queue != "" && !it.Due.At.After(run.StartedAt) {
			return nil, nil
		}
		return []table.Op{run.visitNow(run.StartedAt)}, nil
	}
	agent := refOf(it.Key)
	run.Internal.Class = class(classEnded + "." + listName(Done, false))
	filed := entry{RunID: run.ID, Class: run.Internal.Class}.item(table.Item{Key: run.entryKey(agent)}, agent, run.Run)
	return []table.Op{table.Put(it.With(run.Run)), table.Overwrite(filed)}, nil
}

// ListMissedSchedules puts the missed schedules of format 1 in their list and count.
var ListMissedSchedules = migrate.Step{Name: "missed-schedules", Kind: scheduleKind, Change: listMissedSchedule}

func listMissedSchedule(_ context.Context, it table.Item) ([]table.Op, error) {
	watch, err := table.Decode[scheduleWatch](it)
	if err != nil || watch.Missed.IsZero() || it.B != (table.Key{}) {
		return nil, err
	}
	at := refOf(it.Key)
	recount := Agent{Workspace: at.workspace, ID: at.id}.announce(Change{Kind: ChangeFiled}, watch.Missed)
	return []table.Op{watch.put(it, it.Due.At), recount}, nil
}
