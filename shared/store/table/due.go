package table

import (
	"context"
	"fmt"
	"hash/crc32"
	"iter"
	"strconv"
	"strings"
	"time"
)

// Due asks the job that owns a queue to visit an item from a given time on.
// The index is only a hint: a job reads the item again before it acts.
type Due struct {
	// Queue is a word that the owning domain chooses.
	Queue string
	// At is kept to the millisecond.
	At time.Time
	// Wake starts the job when the item is put, without waiting for its next
	// turn. Nothing may depend on it: a wake-up can be lost or repeated.
	Wake bool
}

// dueShards spreads a queue over partitions, each of which takes 1,000 writes a second.
const dueShards = 8

func (it Item) dueKey() Key {
	if it.Due.Queue == "" {
		return Key{}
	}
	return Key{duePartition(it.Due.Queue, Shard(it.PK, dueShards)), Stamp(it.Due.At)}
}

func duePartition(queue string, shard int) string { return queue + "#" + strconv.Itoa(shard) }

// ParseDue is the inverse of KeyIn(ByDue), for backends. It leaves Wake unset.
func ParseDue(key Key) (Due, error) {
	if key == (Key{}) {
		return Due{}, nil
	}
	queue, _, _ := strings.Cut(key.PK, "#")
	ms, err := strconv.ParseInt(key.SK, 10, 64)
	if err != nil {
		return Due{}, fmt.Errorf("read due time: %w", err)
	}
	return Due{Queue: queue, At: time.UnixMilli(ms).UTC()}, nil
}

// Shard picks one of n partitions for s, the same one every time.
func Shard(s string, n int) int { return int(crc32.ChecksumIEEE([]byte(s))>>1) % n }

const (
	zeros       = "00000000000000"
	stampDigits = len(zeros)
)

// Stamp writes t, to the millisecond, so that sort keys order by time.
func Stamp(t time.Time) string {
	// Listing a backlog calls this many times for each item, and fmt is slow.
	digits := strconv.FormatInt(max(t.UnixMilli(), 0), 10)
	return zeros[min(len(digits), len(zeros)):] + digits
}

// DueItems yields the items of a queue that are due by a time, earliest first,
// as the ByDue index returns them.
func DueItems(ctx context.Context, t Table, queue string, by time.Time) iter.Seq2[Item, error] {
	return dueItems(ctx, t, queue, by, 200)
}

// OldestDue returns the due time of the first of DueItems, or zero if there is none.
func OldestDue(ctx context.Context, t Table, queue string, by time.Time) (time.Time, error) {
	first, err := Collect(dueItems(ctx, t, queue, by, 1), 1)
	if len(first) == 0 {
		return time.Time{}, err
	}
	return first[0].Due.At, err
}

func dueItems(ctx context.Context, t Table, queue string, by time.Time, perPage int) iter.Seq2[Item, error] {
	queries := make([]Query, dueShards)
	for shard := range queries {
		queries[shard] = Query{Index: ByDue, PK: duePartition(queue, shard), Max: Stamp(by), Limit: perPage}
	}
	return Merge(ctx, t, queries, func(it Item) string { return Stamp(it.Due.At) })
}
