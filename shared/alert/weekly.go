package alert

import (
	"context"
	"time"

	"perch/shared/alert/delivery"
	"perch/shared/fleet/rollup"
	"perch/shared/store/table"
)

// A weekly digest has one item, which is due when the next is to go. The write
// that queues a digest moves that time on, so each week has at most one.

const (
	daysInWeek = 7
	// digestHour, on Monday in UTC, leaves time for Sunday's last reports to be counted.
	digestHour = 8 * time.Hour
)

func (r Rule) sendsDigests() bool { return r.Enabled && r.Condition == OnWeeklyDigest }

// lastDigestTime is the latest time for a digest that is not after t.
func lastDigestTime(t time.Time) time.Time {
	day := rollup.DayOf(t.Add(-digestHour))
	sinceMonday := (int(day.Weekday()-time.Monday) + daysInWeek) % daysInWeek
	return day.AddDate(0, 0, -sinceMonday).Add(digestHour)
}

func nextDigest(now time.Time) table.Due {
	return table.Due{Queue: delivery.Queue, At: lastDigestTime(now).AddDate(0, 0, daysInWeek)}
}

// scheduleDigestOp belongs in the write that makes a rule send digests.
func (s *Service) scheduleDigestOp(workspace, ruleID string) table.Op {
	return table.Overwrite(table.Item{Key: digestKey(workspace, ruleID), Due: nextDigest(s.now())})
}

// visitDigest queues the digest of the last whole week, if that is due. The
// weeks before it, which a Perch that was off has missed, are passed over.
func (s *Service) visitDigest(ctx context.Context, workspace string, key table.Key, follow func([]table.Op)) error {
	now := s.now().UTC()
	rules, items, err := s.read(ctx, workspace, key)
	if err != nil || !items[0].Exists() || items[0].Due.At.After(now) {
		return err
	}
	item := items[0]
	r, _ := rules.find(key.SK)
	if !r.sendsDigests() {
		return s.table.Write(ctx, table.Delete(item))
	}
	var ops []table.Op
	if !r.Muted(now) {
		sunday := rollup.DayOf(lastDigestTime(now)).AddDate(0, 0, -1)
		digest, err := s.digest(ctx, workspace, r, sunday)
		if err != nil {
			return err
		}
		ops = append(ops, s.Deliveries.Enqueue(workspace, r.forDelivery(), delivery.Delivery{Alert: digest, Thread: table.Hash(key.PK, key.SK)}))
	}
	item.Due = nextDigest(now)
	if err := s.table.Write(ctx, append(ops, table.Put(item))...); err != nil {
		return err
	}
	follow(ops)
	return nil
}

// test sends a rule's test message. That of a digest is a digest, of the seven days up to today.
func (s *Service) test(ctx context.Context, workspace string, r Rule) (delivery.Attempt, error) {
	if r.Condition != OnWeeklyDigest {
		return s.Deliveries.Test(ctx, s.forSending(workspace, r)), nil
	}
	digest, err := s.digest(ctx, workspace, r, rollup.DayOf(s.now()))
	if err != nil {
		return delivery.Attempt{}, err
	}
	digest.Message = "This is a test. " + digest.Message
	return s.Deliveries.SendNow(ctx, s.forSending(workspace, r), digest), nil
}
