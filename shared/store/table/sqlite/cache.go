package sqlite

import (
	"math"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"perch/shared/store/table"
)

const (
	cacheBytes = 8 << 20
	// maxEntryBytes keeps one large read from pushing out many small ones.
	maxEntryBytes = cacheBytes / 16
	// overheadBytes is about what an entry, and each item in it, takes beside its keys and data.
	overheadBytes = 300
)

// A scope is what a read depends on: one item, or one partition of an index.
type scope struct {
	index table.Index
	// key has no SK for a partition.
	key table.Key
}

func itemScope(key table.Key) scope { return scope{key: key} }

func partitionScope(index table.Index, pk string) scope {
	return scope{index: index, key: table.Key{PK: pk}}
}

// entry is what has been read in a scope since it last changed.
type entry struct {
	item  *table.Item
	pages map[table.Query]table.Page
	bytes int
}

// cache answers repeated reads from memory, and never with anything but what the file would
// give. That is possible because every change to the file passes through it:
//
//   - When a transaction changes a scope, and before it commits, the writer calls change. That drops
//     the scope's entry, and until the transaction ends the scope is read from the file and not kept.
//   - A reader that misses takes the scope's entry before it reads the file, and fills it only if
//     that same entry is still there. So a value that was replaced meanwhile is never kept.
type cache struct {
	mu      sync.Mutex
	entries *simplelru.LRU[scope, *entry]
	bytes   int
	// changing has the scopes that the open transaction has changed. An item that had an entry is
	// likely to be read again, and has its new value here.
	changing map[scope]*table.Item
}

func newCache() *cache {
	c := &cache{changing: map[scope]*table.Item{}}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ scope, e *entry) { c.bytes -= e.bytes }) // the size is valid; bytes are the bound
	return c
}

// A miss is a read that must go to the file.
type miss struct {
	scope scope
	// entry is nil if the answer may not be kept.
	entry *entry
}

// entryOf returns a scope's entry, which it adds if need be, or nil while the scope is changing.
func (c *cache) entryOf(s scope) *entry {
	if e, ok := c.entries.Get(s); ok {
		return e
	}
	if _, isChanging := c.changing[s]; isChanging {
		return nil
	}
	e := &entry{}
	c.entries.Add(s, e)
	c.charge(e, overheadBytes+len(s.key.PK)+len(s.key.SK))
	return e
}

// charge counts bytes that an entry has gained, and drops the least recently used entries to make room.
func (c *cache) charge(e *entry, bytes int) {
	e.bytes += bytes
	c.bytes += bytes
	for c.bytes > cacheBytes {
		c.entries.RemoveOldest()
	}
}

// admits reports whether the answer to a miss is still true, and small enough to keep.
func (c *cache) admits(m miss, bytes int) bool {
	present, ok := c.entries.Peek(m.scope)
	return ok && present == m.entry && bytes <= maxEntryBytes
}

// get fills in the items that it has, and returns the misses by their place among keys.
func (c *cache) get(keys []table.Key, items []table.Item) (misses map[int]miss) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, key := range keys {
		if !key.Valid() { // no item has it, and it could pass for a partition
			items[i] = table.Item{Key: key}
			continue
		}
		e := c.entryOf(itemScope(key))
		if e != nil && e.item != nil {
			items[i] = *e.item
			continue
		}
		if misses == nil {
			misses = map[int]miss{}
		}
		misses[i] = miss{scope: itemScope(key), entry: e}
	}
	return misses
}

// keepItems takes what the file gave for the misses of get.
func (c *cache) keepItems(misses map[int]miss, items []table.Item) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, m := range misses {
		c.keepItem(m, items[i])
	}
}

func (c *cache) keepItem(m miss, it table.Item) {
	if bytes := overheadBytes + it.Size(); c.admits(m, bytes) && m.entry.item == nil {
		m.entry.item = &it
		c.charge(m.entry, bytes)
	}
}

// query returns a page if it has it, and else the miss.
func (c *cache) query(q table.Query) (_ table.Page, _ miss, found bool) {
	if q.Index == table.ByDue { // each of these asks about a later time
		return table.Page{}, miss{}, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := partitionScope(q.Index, q.PK)
	e := c.entryOf(s)
	if e == nil {
		return table.Page{}, miss{}, false
	}
	page, found := e.pages[q]
	page.Items = slices.Clone(page.Items)
	return page, miss{scope: s, entry: e}, found
}

// keepPage takes what the file gave for the miss of query.
func (c *cache) keepPage(m miss, q table.Query, page table.Page) {
	bytes := overheadBytes + len(q.Prefix) + len(q.Min) + len(q.Max) + len(q.Cursor) + len(page.Next)
	for _, it := range page.Items {
		bytes += overheadBytes + it.Size()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.admits(m, bytes) {
		return
	}
	if _, kept := m.entry.pages[q]; kept {
		return
	}
	if m.entry.bytes+bytes > 2*maxEntryBytes { // someone is paging through a long partition
		c.entries.Remove(m.scope)
		return
	}
	if m.entry.pages == nil {
		m.entry.pages = map[table.Query]table.Page{}
	}
	m.entry.pages[q] = table.Page{Items: slices.Clone(page.Items), Next: page.Next}
	c.charge(m.entry, bytes)
}

// latest returns an item as the open transaction sees it, if that is known.
func (c *cache) latest(key table.Key) (it table.Item, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := c.changing[itemScope(key)]
	if e, ok := c.entries.Peek(itemScope(key)); ok {
		kept = e.item
	}
	if kept == nil {
		return table.Item{}, false
	}
	return *kept, true
}

// change notes that the open transaction replaces an item. Either may be absent.
func (c *cache) change(old, next table.Item) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := itemScope(next.Key)
	if wasRead := c.entries.Remove(s) || c.changing[s] != nil; wasRead {
		c.changing[s] = new(asStored(next))
	} else {
		c.changing[s] = nil
	}
	for index := table.Primary; index < table.ByDue; index++ {
		for _, pk := range [...]string{old.KeyIn(index).PK, next.KeyIn(index).PK} {
			if pk != "" {
				c.entries.Remove(partitionScope(index, pk))
				c.changing[partitionScope(index, pk)] = nil
			}
		}
	}
}

// end follows a transaction, before its callers hear of it.
func (c *cache) end(committed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := c.changing
	c.changing = make(map[scope]*table.Item, len(changed))
	for s, it := range changed {
		if committed && it != nil {
			c.keepItem(miss{scope: s, entry: c.entryOf(s)}, *it)
		}
	}
}

// forget drops every entry.
func (c *cache) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Purge()
}
