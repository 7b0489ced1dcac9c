package fleet

import (
	"time"

	"perch/shared/access"
)

// promptLifts reports whether a prompt that reaches Perch through a credential
// would lift the run's stop: it must be that of the run's own person, at a run
// that was said to be interactive before it was stopped.
func (r Run) promptLifts(by access.Principal) bool {
	attended := r.Interactive && !r.Internal.Guessed
	return r.Stop.InForce() && !r.Stop.Budget && attended && r.belongsTo(by)
}

// belongsTo reports whether a credential is that of the run's owner or, for a
// run with no owner, the one that began it.
func (r Run) belongsTo(by access.Principal) bool {
	if r.Owner.ID != "" || by.Owner.ID != "" {
		return r.Owner.ID == by.Owner.ID
	}
	began := r.Internal.Credential.ID
	return began == "" || began == credentialOf(by)
}

// liftByPrompt lifts the run's stop if the report is of a prompt that may, and that came after the stop.
func (e *edit) liftByPrompt(by access.Principal, r *Report, at time.Time) {
	unattended := r.Interactive != nil && !*r.Interactive
	if !r.Resume || unattended || !e.run.promptLifts(by) || !r.earliest(at, e.run.Stop.Clock).After(e.run.Stop.CreatedAt) {
		return
	}
	e.liftStop()
	e.setState(e.run.State, "Stop lifted by a new prompt", by.Name, at)
	e.ops = append(e.ops, by.Audit(e.now, "lifted, by a new prompt, the stop of", e.agent.auditSubject(e.run.ID)))
}

// noteInteractive takes a report's word for whether a person is at the run,
// except while the run is stopped: it could otherwise claim one, to escape.
func (e *edit) noteInteractive(r *Report) {
	if r.Interactive != nil && !e.run.Stop.InForce() {
		e.run.Interactive, e.run.Internal.Guessed = *r.Interactive, false
	}
}
