package table

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
)

// Action is what an Op does to its item.
type Action int

// The actions.
const (
	ActionPut Action = iota + 1
	ActionDelete
	ActionCheck
)

// Condition is what must hold of the stored item for a write to go ahead.
type Condition int

// The conditions.
const (
	Always    Condition = iota
	IfAbsent            // there is no item
	IfPresent           // there is an item, of any version
	IfVersion           // the item's version is Op.Was
)

// Op is one part of an atomic write.
type Op struct {
	Action Action
	// Item is what a put stores, new version included. Other actions use its Key.
	Item Item
	If   Condition
	Was  string
}

// Put stores it if nothing changed since it was read: the stored item must
// still have it.Version or, where that is empty, still be absent.
func Put(it Item) Op {
	op := unchanged(ActionPut, it)
	op.Item = it
	op.Item.Version = newVersion()
	return op
}

// Overwrite stores it whatever is there.
func Overwrite(it Item) Op {
	it.Version = newVersion()
	return Op{Action: ActionPut, Item: it}
}

// Delete removes it if nothing changed since it was read.
func Delete(it Item) Op { return unchanged(ActionDelete, it) }

// Remove deletes whatever is at key.
func Remove(key Key) Op { return Op{Action: ActionDelete, Item: Item{Key: key}} }

// Unchanged writes nothing, and fails the write if it changed since it was read.
func Unchanged(it Item) Op { return unchanged(ActionCheck, it) }

// Present writes nothing, and fails the write if there is no item at key.
func Present(key Key) Op { return Op{Action: ActionCheck, Item: Item{Key: key}, If: IfPresent} }

func unchanged(action Action, it Item) Op {
	if !it.Exists() {
		return Op{Action: action, Item: Item{Key: it.Key}, If: IfAbsent}
	}
	return Op{Action: action, Item: Item{Key: it.Key}, If: IfVersion, Was: it.Version}
}

// Holds reports whether the op's condition is met by a stored version, which
// is empty for an absent item.
func (op Op) Holds(stored string) bool {
	switch op.If {
	case IfAbsent:
		return stored == ""
	case IfPresent:
		return stored != ""
	case IfVersion:
		return stored == op.Was
	default:
		return true
	}
}

func newVersion() string {
	var b [9]byte
	rand.Read(b[:])
	return base64.RawURLEncoding.EncodeToString(b[:])
}

// DynamoDB's limits, which hold on every backend.
const (
	// MaxOps leaves one item of a transaction for the fence that package snapshot adds.
	MaxOps        = MaxFencedOps - 1
	MaxFencedOps  = 100
	MaxItemBytes  = 400 << 10
	MaxWriteBytes = 4 << 20
	MaxPageBytes  = 1 << 20
	maxPKBytes    = 2048
	maxSKBytes    = 1024
)

// Size is what DynamoDB counts for the item, attribute names included, given
// that no name is longer than three bytes.
func (it Item) Size() int {
	const name = 3
	size := 2*name + len(it.Version) + len(it.Data)
	for _, key := range [...]Key{it.Key, it.A, it.B, it.C} {
		if key != (Key{}) {
			size += 2*name + len(key.PK) + len(key.SK)
		}
	}
	if it.Due.Queue != "" {
		size += 2*name + len(it.Due.Queue) + len("#0") + stampDigits
	}
	if it.Due.Wake {
		size += name + len(it.Due.Queue)
	}
	if !it.Expires.IsZero() {
		size += name + 6
	}
	return size
}

// CheckWrite returns ErrLimit for a write that DynamoDB would refuse. Every
// backend calls it first.
func CheckWrite(ops []Op) error {
	if len(ops) > MaxFencedOps {
		return fmt.Errorf("%d items in one write: %w", len(ops), ErrLimit)
	}
	seen := make(map[Key]bool, len(ops))
	total := 0
	for _, op := range ops {
		if err := op.Item.check(); err != nil {
			return err
		}
		if seen[op.Item.Key] {
			return fmt.Errorf("item %v twice in one write: %w", op.Item.Key, ErrLimit)
		}
		seen[op.Item.Key] = true
		total += op.Item.Size()
	}
	if total > MaxWriteBytes {
		return fmt.Errorf("%d bytes in one write: %w", total, ErrLimit)
	}
	return nil
}

func (it Item) check() error {
	for index := Primary; index <= ByDue; index++ {
		key := it.KeyIn(index)
		if index != Primary && key == (Key{}) {
			continue
		}
		if !key.Valid() {
			return fmt.Errorf("key of %d and %d bytes, or not UTF-8: %w", len(key.PK), len(key.SK), ErrLimit)
		}
	}
	if size := it.Size(); size > MaxItemBytes {
		return fmt.Errorf("item %v of %d bytes: %w", it.Key, size, ErrLimit)
	}
	return nil
}
