package fleet

import (
	"slices"
	"time"

	"perch/shared/store/table"
)

const (
	// recentRuns bounds the runs that an instance remembers.
	recentRuns = 1024
	// maxRecentProfile is the size of the largest description and metadata that it remembers with one.
	maxRecentProfile = 8 << 10
	// admittedFor is how long after a call was admitted its run is taken to be as it was.
	// If it is not, the write that records the call fails, and the run is read again.
	admittedFor = 2 * time.Second
)

// recentRun is a run and its agent as this instance last wrote or read them. It
// spares decoding an item whose version has not changed, and is never modified.
type recentRun struct {
	agent          Agent
	profileVersion string
	run            storedRun
}

// remember keeps a run that was found, as it is in an item.
func (s *Service) remember(found located, run Run, item table.Item) {
	if len(found.agent.Description)+len(found.agent.Metadata) > maxRecentProfile {
		s.recent.Remove(item.Key)
		return
	}
	// Whoever appends to one of these gets a copy.
	run.Messages, run.Internal.Quiet = slices.Clip(run.Messages), slices.Clip(run.Internal.Quiet)
	item.Data = nil
	s.recent.Add(item.Key, &recentRun{agent: found.agent, profileVersion: found.profileVersion, run: storedRun{Run: run, item: item}})
}

// decodeProfile and decodeRun may be called on nil.
func (r *recentRun) decodeProfile(it table.Item) (Agent, error) {
	if r != nil && r.profileVersion == it.Version {
		return r.agent, nil
	}
	return table.Decode[Agent](it)
}

func (r *recentRun) decodeRun(it table.Item) (storedRun, error) {
	if r.has(it) {
		return storedRun{Run: r.run.Run, item: it}, nil
	}
	return decodeRun(it)
}

func (r *recentRun) has(run table.Item) bool { return r != nil && r.run.item.Version == run.Version }

// keepAdmitted remembers the run that a call was admitted to, unless this instance has written it since it was read.
func (s *Service) keepAdmitted(found located) {
	current, _ := s.recent.Peek(found.run.item.Key)
	stale := !current.has(found.run.item) || current.profileVersion != found.profileVersion
	writtenSince := current != nil && current != found.recent && current.run.Internal.Events > found.run.Internal.Events
	if stale && !writtenSince && found.run.item.Exists() {
		s.remember(found, found.run.Run, found.run.item)
	}
}

// locateAdmitted finds, without reading, the run of a call that was admitted a moment ago. It does so once for a report.
// The run may have changed, so nothing but a conditional write of it may rest on the result.
func (s *Service) locateAdmitted(workspace string, r *Report) (found located, ok bool) {
	admitted := r.route.admitted
	r.route.admitted = time.Time{}
	if admitted.IsZero() || s.now().Sub(admitted) > admittedFor {
		return located{}, false
	}
	recent, ok := s.recent.Get(ref{workspace, r.AgentID}.runKey(r.RunID))
	if !ok {
		return located{}, false
	}
	return located{agent: recent.agent, profileVersion: recent.profileVersion, run: recent.run, named: true, tracked: r.route.tracked}, true
}
