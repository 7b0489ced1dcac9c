package fleet

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/redact"
	"perch/shared/fleet/errorgroup"
	"perch/shared/store/table"
)

// FixQueue has the fixes whose documents may be out of date.
const FixQueue = "fix"

// publishFixAfter is when a job takes over from a request that has not published its fix.
const publishFixAfter = time.Minute

// Resolution is a change to an error group. What is nil stays as it is.
type Resolution struct {
	// Resolved closes the group until its error comes back, or opens it again.
	Resolved *bool
	// Fix is what fixed the error. An empty one is removed.
	Fix *string
}

// FixSettings describes a fix, for its audit entry and its form.
func FixSettings(text string) access.Settings {
	return access.Settings{{Name: "fix", Label: "Fix", Value: text}}
}

// Resolve changes a group. A fix that it changes is due in FixQueue until PublishFix has run.
func (s *Service) Resolve(ctx context.Context, by access.Principal, fingerprint string, change Resolution) (known errorgroup.Known, err error) {
	if change.Resolved == nil && change.Fix == nil {
		return known, fault.Invalid("resolved", "resolved or fix is required")
	}
	if change.Fix != nil {
		if err := fault.MaxBytes("fix", *change.Fix, errorgroup.MaxFixBytes); err != nil {
			return known, err
		}
		change.Fix = new(redact.Text(strings.TrimSpace(strings.ReplaceAll(*change.Fix, "\r\n", "\n"))))
	}
	err = table.Retry(ctx, func() (err error) {
		known, err = s.changeGroup(ctx, by, fingerprint, change)
		return err
	})
	if err != nil {
		return known, fmt.Errorf("resolve error group: %w", err)
	}
	return known, nil
}

func (s *Service) changeGroup(ctx context.Context, by access.Principal, fingerprint string, change Resolution) (errorgroup.Known, error) {
	groups := s.groups(by.Workspace)
	group, fix, err := groups.LoadWithFix(ctx, fingerprint)
	if err != nil {
		return errorgroup.Known{}, err
	}
	before := group.With(fix.Fix)
	action := "changed the fix of error group"
	switch {
	case change.Resolved == nil:
	case *change.Resolved:
		action = "resolved error group"
		group.ResolvedAt, group.Reopened = s.now(), false
	case before.Gone():
		return before, fault.Conflict("Only this group's fix is still kept, so it opens again only when its error comes back")
	default:
		action = "reopened error group"
		group.ResolvedAt, group.Reopened = time.Time{}, false
	}
	var ops []table.Op
	if !before.Gone() {
		ops = groups.Put(group)
	}
	if change.Fix != nil && *change.Fix != fix.Text {
		fix.Fix = errorgroup.Fix{Fingerprint: fix.Fingerprint, At: s.now()}
		if *change.Fix != "" {
			fix.Text, fix.Error, fix.By = *change.Fix, before.Title, by.Name
		}
		fix.Item.Due = table.Due{Queue: FixQueue, At: s.now().Add(publishFixAfter)}
		ops = append(ops, groups.PutFix(fix))
	} else if change.Resolved == nil {
		return before, nil
	}
	// The audit log outlives an agent, so it gets none of an agent's text.
	audit, err := by.AuditEdit(s.now(), action, before.Fingerprint, FixSettings(before.Fix.Text), FixSettings(fix.Text))
	if err != nil {
		return before, err
	}
	// Rewriting a count changes the Version that open pages watch.
	count, err := s.recount(ctx, ref{by.Workspace, fingerprint}, summary{}, summary{})
	if err != nil {
		return before, err
	}
	return group.With(fix.Fix), s.table.Write(ctx, append(ops, count, audit)...)
}

// KnownFix returns what fixed the error of a fingerprint, or "".
func (s *Service) KnownFix(ctx context.Context, workspace, fingerprint string) (string, error) {
	fixes, err := s.groups(workspace).Fixes(ctx, fingerprint)
	if err != nil {
		return "", fmt.Errorf("read a known fix: %w", err)
	}
	return fixes[fingerprint].Text, nil
}

// addKnownFixes puts its fix in the receipt of each error, by one read. It reads
// nothing if there is no error. The reports are stored, so a failure only costs them their fixes.
func (s *Service) addKnownFixes(ctx context.Context, workspace string, batches [][]pending) {
	var errs []*Result
	var fingerprints []string
	for _, batch := range batches {
		for _, p := range batch {
			if p.result.Refusal != nil || !p.event().tellsOfError() {
				continue
			}
			if p.result.fingerprint == "" { // it is a repeat, or restates the run's failure
				p.result.fingerprint = errorgroup.Fingerprint(p.Message)
			}
			errs, fingerprints = append(errs, p.result), append(fingerprints, p.result.fingerprint)
		}
	}
	fixes, err := s.groups(workspace).Fixes(ctx, fingerprints...)
	if err != nil {
		s.log.WarnContext(ctx, "known fixes were not read", "workspace", workspace, "err", err)
	}
	for _, result := range errs {
		result.KnownFix = fixes[result.fingerprint].Text
	}
}

// FixRef names the fix of one fingerprint.
type FixRef struct{ Workspace, Fingerprint string }

// DueFixes yields the fixes that a request changed and did not publish.
func (s *Service) DueFixes(ctx context.Context) iter.Seq2[FixRef, error] {
	return func(yield func(FixRef, error) bool) {
		for it, err := range table.DueItems(ctx, s.table, FixQueue, s.now()) {
			workspace, fingerprint, _ := strings.Cut(it.PK, "#G#")
			if !yield(FixRef{Workspace: workspace, Fingerprint: fingerprint}, err) {
				return
			}
		}
	}
}

// PublishFix gives a fix that is due to publish, and then takes it out of
// FixQueue. One that was removed has no text. If the fix changes meanwhile, it
// publishes again, since it may have undone the later change's publication.
func (s *Service) PublishFix(ctx context.Context, at FixRef, publish func(errorgroup.Fix) error) error {
	published := false
	return table.Retry(ctx, func() error {
		fixes, err := s.groups(at.Workspace).Fixes(ctx, at.Fingerprint)
		fix := fixes[at.Fingerprint]
		if err != nil || (fix.Item.Due.Queue == "" && !published) {
			return err
		}
		if err := publish(fix.Fix); err != nil {
			return err
		}
		published = true
		if fix.Text == "" {
			return s.table.Write(ctx, table.Delete(fix.Item))
		}
		fix.Item.Due = table.Due{}
		return s.table.Write(ctx, table.Put(fix.Item))
	})
}
