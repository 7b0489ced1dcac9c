package fleet

import (
	"perch/shared/access"
	"perch/shared/base/fault"
)

// ManagedBy reports whether a principal may change the run by hand: an admin
// may change any run, and a person their own.
func (r Run) ManagedBy(by access.Principal) bool {
	return by.Can(access.Manage) || (r.Owner.ID != "" && r.Owner.ID == by.Owner.ID)
}

// DismissableBy reports whether a principal may dismiss the run. Any member may
// dismiss one that has no owner.
func (r Run) DismissableBy(by access.Principal) bool {
	return by.Can(access.Act) && (r.Owner.ID == "" || r.ManagedBy(by))
}

// takesReportsFrom reports whether a credential may speak for the run.
func (r Run) takesReportsFrom(by access.Principal) bool {
	return r.Owner.ID == "" || r.Owner.ID == by.Owner.ID
}

// takesStatusFrom reports whether a principal may set the run's status by hand.
func (r Run) takesStatusFrom(by access.Principal) bool {
	return r.ManagedBy(by) || (by.Can(access.Report) && r.takesReportsFrom(by))
}

// StopLiftableBy reports whether a principal may cancel the run's stop. A
// member may take back a stop that they asked for, whoever owns the run.
func (r Run) StopLiftableBy(by access.Principal) bool {
	return r.ManagedBy(by) || (r.Stop.ByID != "" && r.Stop.ByID == by.ID)
}

func (r Run) errNotYours() error {
	if r.Owner.ID == "" {
		return fault.Forbidden("The run '%s' has no owner, so only an admin can change it", r.ID)
	}
	return fault.Forbidden("The run '%s' belongs to %s; only they or an admin can change it", r.ID, r.Owner.Email)
}

func (r Run) errOthersRun() error {
	return fault.Forbidden("The run '%s' belongs to %s, and takes reports only from their credentials; use another run_id", r.ID, r.Owner.Email)
}
