package fleet

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"perch/shared/base/fair"
	"perch/shared/store/paging"
	"perch/shared/store/table"
)

// readCaches are what an instance keeps for lists and pages. All are bounded, and any may be lost.
type readCaches struct {
	// lists lets concurrent requests for one page of agents share a read.
	lists   *fair.Reads[paging.Of[AgentView]]
	decoded *decodedItems
	shown   *lru.Cache[ref, shownAgent]
	days    *lru.Cache[string, rememberedDay]
}

func newReadCaches() readCaches {
	// These fail only for a size below 1.
	decoded, _ := lru.New[table.Key, decodedItem](maxDecoded)
	shown, _ := lru.New[ref, shownAgent](maxShown)
	days, _ := lru.New[string, rememberedDay](maxDays)
	return readCaches{lists: &fair.Reads[paging.Of[AgentView]]{}, decoded: decoded, shown: shown, days: days}
}

// These bound the cache of decoded records, at about 7 MB for usual ones.
const (
	maxDecoded      = 4096
	maxDecodedBytes = 4 << 10
)

// decodedItems remembers the record in the latest version of each item that a
// list has read. Lists still read every item, so they lose no freshness. A record
// shares its slices and maps with other requests, so writers must not use this.
type decodedItems = lru.Cache[table.Key, decodedItem]

type decodedItem struct {
	version string
	record  any
}

// plainJSON reports whether an item's record is stored without compression.
func plainJSON(it table.Item) bool { return len(it.Data) > 0 && it.Data[0] == '{' }

// decodeCached is table.Decode, through a cache unless that is nil.
func decodeCached[T any](cache *decodedItems, it table.Item) (T, error) {
	if cache == nil || len(it.Data) > maxDecodedBytes || !plainJSON(it) {
		return table.Decode[T](it)
	}
	known, _ := cache.Get(it.Key)
	if record, ok := known.record.(*T); ok && known.version == it.Version {
		return *record, nil
	}
	record, err := table.Decode[T](it)
	if err == nil {
		cache.Add(it.Key, decodedItem{version: it.Version, record: &record})
	}
	return record, err
}
