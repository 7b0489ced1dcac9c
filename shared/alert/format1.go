package alert

import (
	"context"
	"fmt"

	"perch/shared/base/text"
	"perch/shared/fleet"
	"perch/shared/fleet/errorgroup"
)

// subjectOf names an error for a rule's repeat window and its incidents. An
// error that has grown worse is not a repeat, so the severity is part of it.
//
// Format 1 had other fingerprints, each of which could stand for several errors.
// The one that a rule last sent under such a fingerprint keeps it, and so is not
// sent again because of the upgrade.
func (l *incidentList) subjectOf(ctx context.Context, r Rule, c fleet.Change) (string, error) {
	subject := c.Fingerprint + " " + string(c.Severity)
	w, err := l.window(ctx, subject)
	if err != nil {
		return "", err
	}
	if _, sent := w.byRule[r.ID]; sent || r.SilenceMinutes == 0 {
		return subject, nil
	}
	if l.formerFingerprints[c.Message] == "" {
		l.formerFingerprints[c.Message] = errorgroup.Format1Fingerprint(c.Message)
	}
	former := l.formerFingerprints[c.Message] + " " + string(c.Severity)
	old, err := l.window(ctx, former)
	if err != nil {
		return "", err
	}
	last, sent := old.byRule[r.ID]
	if !sent || former == subject {
		return subject, nil
	}
	if last.Fingerprint == "" {
		alert, err := l.Deliveries.Alert(ctx, l.workspace, last.AlertID)
		if err != nil {
			return "", fmt.Errorf("read the alert that began a repeat window: %w", err)
		}
		last.Fingerprint = errorgroup.Fingerprint(alert.Message)
		old.note(r, last)
	}
	if last.Fingerprint == errorgroup.Fingerprint(text.Bytes(c.Message, maxMessageBytes)) {
		return former, nil
	}
	return subject, nil
}
