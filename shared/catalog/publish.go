package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"perch/shared/search/index"
)

// batchDocs is the most that one write to the index holds.
const batchDocs = 4000

func (t *turn) publishIfBehind(ctx context.Context) error {
	if err := t.index.Repair(ctx, t.publish); err != nil {
		return err
	}
	if t.Dirty {
		if err := t.publish(ctx); err != nil {
			return err
		}
	}
	// Saving first proves that the lease is still this turn's.
	if err := t.save(ctx); err != nil {
		return err
	}
	return t.sweep(ctx)
}

// merge joins the last good copies. Complete is false if one has been lost, and
// could not be fetched again.
func (t *turn) merge(ctx context.Context) (m *merger, complete bool, err error) {
	m, complete = newMerger(), true
	for _, source := range t.config.Sources {
		held := t.Sources[source.Name()]
		l, err := t.readListing(ctx, held.Parts)
		if errors.Is(err, errListingLost) {
			t.config.Log.Warn("fetching a catalog source again", "source", source.Name(), "err", err)
			*held = sourceState{Entries: held.Entries, Pass: &pass{StartedAt: t.now()}}
		}
		if err != nil {
			return nil, false, err
		}
		if held.SyncedAt.IsZero() {
			complete = complete && held.Entries == 0
			continue
		}
		held.Entries = len(l)
		m.add(source.Name(), l)
	}
	return m, complete, nil
}

// publish brings the index in line with the listings. It writes only what
// differs, so a turn that is cut short loses none of its work.
func (t *turn) publish(ctx context.Context) error {
	t.Dirty = true
	m, complete, err := t.merge(ctx)
	if err != nil {
		return err
	}
	w, err := t.newWriter(ctx)
	if err != nil {
		return err
	}
	counts, servers := Counts{Merged: m.merged}, m.servers
	for i, e := range servers {
		servers[i] = nil // so that memory falls as the index grows
		doc, err := serverDoc(e)
		if err != nil {
			return err
		}
		if reason := e.dropReason(t.config.MinDescription); reason != "" {
			doc = index.Doc{ID: e.Name, Kind: kindDropped + reason}
			counts.Dropped++
		} else {
			counts.Servers++
		}
		docs := []index.Doc{doc}
		for _, alias := range e.Aliases {
			docs = append(docs, index.Doc{ID: alias, Kind: kindAlias + e.Name})
		}
		if err := w.keep(ctx, docs); err != nil {
			return err
		}
	}
	if complete {
		w.deleteRest()
		t.Counts = counts
	}
	if err := w.flush(ctx); err != nil {
		return err
	}
	t.Dirty = false
	return nil
}

// writer turns the wanted documents into batches of changes.
type writer struct {
	*turn
	// unclaimed has the Kind of each indexed document that has not been kept.
	unclaimed map[string]string
	// toolLists has the IDs of the tool lists of each server that has not been kept.
	toolLists map[string][]string
	batch     []index.Doc
}

func (t *turn) newWriter(ctx context.Context) (*writer, error) {
	entries, err := t.index.Entries(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the catalog: %w", err)
	}
	w := &writer{turn: t, unclaimed: make(map[string]string, len(entries)), toolLists: map[string][]string{}}
	for _, e := range entries {
		t.Version = max(t.Version, e.Version)
		if strings.HasPrefix(e.Kind, kindTools) {
			_, server := toolsOwner(e.ID)
			w.toolLists[server] = append(w.toolLists[server], e.ID)
		} else {
			w.unclaimed[e.ID] = e.Kind
		}
	}
	t.Version = max(t.Version+1, t.now().UnixMicro())
	return w, t.save(ctx)
}

func (w *writer) keep(ctx context.Context, docs []index.Doc) error {
	for _, doc := range docs {
		if w.unclaimed[doc.ID] != doc.Kind {
			w.batch = append(w.batch, doc)
		}
		delete(w.unclaimed, doc.ID)
		if strings.HasPrefix(doc.Kind, kindServer) {
			delete(w.toolLists, doc.ID)
		}
	}
	if len(w.batch) < batchDocs {
		return nil
	}
	if err := w.flush(ctx); err != nil {
		return err
	}
	return w.step(ctx)
}

func (w *writer) deleteRest() {
	for id := range w.unclaimed {
		w.batch = append(w.batch, index.Doc{ID: id, Deleted: true})
	}
	for _, ids := range w.toolLists {
		for _, id := range ids {
			w.batch = append(w.batch, index.Doc{ID: id, Deleted: true})
		}
	}
}

func (w *writer) flush(ctx context.Context) error {
	for i := range w.batch {
		w.batch[i].Version = w.Version
	}
	if err := w.put(ctx, w.batch, 0); err != nil {
		return fmt.Errorf("index the catalog: %w", err)
	}
	w.batch = nil
	return nil
}
