package archive_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"perch/shared/access"
	"perch/shared/app"
	"perch/shared/archive"
	"perch/shared/base/fault"
	"perch/shared/store/blob"
	"perch/shared/store/blob/dir"
	"perch/shared/store/paging"
	"perch/shared/store/snapshot"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
	"perch/shared/store/vault"
	"perch/shared/store/vault/keyfile"
)

// perch is the stores of one Perch, with its first key.
type perch struct {
	testing.TB
	*archive.Service
	table table.Table
	blobs blob.Store
	keys  *access.Service
	first access.NewKey
	now   time.Time
}

func start(t testing.TB) *perch {
	p := &perch{TB: t, table: tabletest.Temp(t), now: time.Date(2126, 1, 2, 3, 4, 5, 0, time.UTC)}
	now := func() time.Time { return p.now }
	blobs, err := dir.Open(t.TempDir())
	p.must(err)
	p.blobs, p.keys = blobs, access.New(p.table, "", now, slog.New(slog.DiscardHandler))
	snapshots := snapshot.New(snapshot.Config{Table: p.table, Blobs: blobs, Kinds: app.RecordKinds, Now: now})
	secrets := vault.New(vault.Config{Table: p.table, Store: keyfile.In(t.TempDir()), Kinds: app.RecordKinds, Now: now})
	p.Service = archive.New(p.table, blobs, snapshots, secrets, p.keys, app.RecordKinds, now)
	p.first, err = p.keys.FirstKey(t.Context())
	p.must(err)
	return p
}

func (p *perch) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *perch) put(items ...table.Item) {
	for batch := range slices.Chunk(items, table.MaxOps) {
		var ops []table.Op
		for _, it := range batch {
			ops = append(ops, table.Overwrite(it))
		}
		p.must(p.table.Write(p.Context(), ops...))
	}
}

func (p *perch) records() []table.Item {
	items, err := table.Collect(table.All(p.Context(), p.table, table.Query{PK: "default#X"}), 0)
	p.must(err)
	return items
}

func (p *perch) backup() (whole []byte) {
	for cursor := ""; ; {
		part, next, err := p.Backup(p.Context(), p.first.Principal(access.ViaKey), cursor)
		p.must(err)
		p.fits(part)
		if whole, cursor = append(whole, part...), next; next == "" {
			return whole
		}
	}
}

func (p *perch) fits(part []byte) {
	if base64Size := len(part) / 3 * 4; base64Size > 6_000_000 {
		p.Errorf("a part of %d bytes would not fit Lambda", len(part))
	}
}

func (p *perch) restore(file []byte, overwrite bool) error {
	contents, err := archive.Verify(bytes.NewReader(file), app.RecordKinds)
	header, totals := contents.Header, contents.Totals
	if err != nil {
		return err
	}
	by := p.first.Principal(access.ViaKey)
	restore, err := p.Begin(p.Context(), by, archive.Order{Header: header, Overwrite: overwrite, Total: totals.Sum()})
	for !restore.Cleared && err == nil {
		restore, err = p.Clear(p.Context(), by, restore.ID)
	}
	if err != nil {
		return err
	}
	for part, err := range archive.Parts(bytes.NewReader(file), 0) {
		p.must(err)
		p.fits(part.Data)
		p.must(p.Restore(p.Context(), by, restore.ID, part))
		p.must(p.Restore(p.Context(), by, restore.ID, part)) // as after a lost reply
	}
	return p.Finish(p.Context(), by, restore.ID)
}

func (p *perch) accepts(key access.NewKey) bool {
	p.now = p.now.Add(time.Minute) // past what is remembered of keys
	_, err := p.keys.Authenticate(p.Context(), access.KeyProof(key.Secret), access.Read)
	return err == nil
}

func record(sk, data string) table.Item {
	return table.Item{Key: table.Key{PK: "default#X", SK: sk}, Data: []byte(data)}
}

func many(prefix string, n int) (items []table.Item) {
	for i := range n {
		items = append(items, record(fmt.Sprint(prefix, i), `{}`))
	}
	return items
}

func TestEveryByteArrives(t *testing.T) {
	from, to := start(t), start(t)
	noise := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	full := record("full", `{"text":"<é> \u2028 `+"\u2028"+`"}`)
	full.A, full.B, full.C = table.Key{PK: "a", SK: "1"}, table.Key{PK: "b", SK: "2"}, table.Key{PK: "c", SK: "3"}
	full.Due, full.Expires = table.Due{Queue: "q", At: from.now}, from.now
	from.put(full, record("spaced", `{ "a": 1 }`), record("null", "null"), record("bytes", "\"\xff\""), record("none", ""))
	from.put(many("small", 2100)...)
	for i := range 4 {
		from.put(record(fmt.Sprint("large", i), string(noise[:390<<10])))
	}
	files := map[string][]byte{"docs/default/a/1": noise, "docs/default/b/1": []byte("# Notes"), "docs/default/c/1": {}}
	for key, data := range files {
		from.must(from.blobs.Put(t.Context(), key, bytes.NewReader(data)))
	}

	to.must(to.restore(from.backup(), false))
	if !reflect.DeepEqual(from.records(), to.records()) {
		t.Error(cmp.Diff(from.records(), to.records()))
	}
	for key, want := range files {
		if got, err := blob.Read(t.Context(), to.blobs, key); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s has %d bytes of %d, %v", key, len(got), len(want), err)
		}
	}
	if !to.accepts(to.first) || !to.accepts(from.first) {
		t.Error("a first key stopped working")
	}
}

func TestRestoreReplacesDataOnlyWhenAsked(t *testing.T) {
	p := start(t)
	p.put(record("old", `1`))
	leaked, err := p.keys.CreateKey(t.Context(), p.first.Principal(access.ViaKey), "leaked", access.Agent)
	p.must(err)
	file, then := p.backup(), p.records()

	p.put(append(many("new", 2100), record("old", `2`))...)
	p.must(p.keys.RevokeKey(t.Context(), p.first.Principal(access.ViaKey), leaked.KeyID))
	stranger, err := p.keys.CreateWorkspace(t.Context(), p.first.Principal(access.ViaKey), "later")
	p.must(err)
	if err := p.restore(file, false); !fault.Is(err, fault.KindConflict) || len(p.records()) != 2101 {
		t.Fatalf("got %v, and %d records", err, len(p.records()))
	}

	p.must(p.restore(file, true))
	if diff := cmp.Diff(then, p.records()); diff != "" {
		t.Error(diff)
	}
	if !p.accepts(p.first) || p.accepts(leaked) || p.accepts(stranger) {
		t.Errorf("accepts first %t, revoked %t, of a workspace that has gone %t", p.accepts(p.first), p.accepts(leaked), p.accepts(stranger))
	}
	audit, err := p.keys.AuditList(t.Context(), access.DefaultWorkspace, paging.Request{})
	for _, action := range []string{"took a backup", "revoked key", "began to restore", "cleared data", "records and 0 documents", "finished restoring"} {
		if !strings.Contains(fmt.Sprint(audit), action) {
			t.Errorf("the audit list lacks %q: %v, %v", action, audit, err)
		}
	}
}

func TestARestoreThatChangedNothingIsCalledOffWhenItStalls(t *testing.T) {
	p := start(t)
	p.put(record("old", `1`))
	by := p.first.Principal(access.ViaKey)
	restore, err := p.Begin(t.Context(), by, archive.Order{Overwrite: true})
	p.must(err)
	if got, err := p.Unfinished(t.Context()); got == nil || got.Stalled {
		t.Errorf("got %+v, %v", got, err)
	}
	p.now = p.now.Add(time.Minute)
	if got, err := p.Unfinished(t.Context()); got != nil || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := p.Clear(t.Context(), by, restore.ID); !fault.Is(err, fault.KindNotFound) || len(p.records()) != 1 {
		t.Errorf("it went on: %v", err)
	}
}

func TestARestoreFinishesOnlyWithEveryPartOfItsOwnArchive(t *testing.T) {
	from, to := start(t), start(t)
	from.put(many("small", 4100)...)
	file, by := from.backup(), to.first.Principal(access.ViaKey)
	parts, err := table.Collect(archive.Parts(bytes.NewReader(file), 0), 0)
	to.must(err)
	order := archive.Order{Checksum: "one", Total: 4102}
	first, err := to.Begin(t.Context(), by, order)
	to.must(err)
	to.must(to.Restore(t.Context(), by, first.ID, parts[0]))

	to.now = to.now.Add(24 * time.Hour)
	if got, err := to.Unfinished(t.Context()); got == nil || !got.Stalled || got.Stored != 2000 {
		t.Errorf("got %+v, %v", got, err)
	}
	_, other := to.Begin(t.Context(), by, archive.Order{Checksum: "other"})
	for _, err := range []error{other, to.Restore(t.Context(), by, first.ID, parts[2]), to.Finish(t.Context(), by, first.ID)} {
		if !fault.Is(err, fault.KindConflict) {
			t.Errorf("got %v", err)
		}
	}

	second, err := to.Begin(t.Context(), by, order)
	to.must(err)
	if err := to.Restore(t.Context(), by, first.ID, parts[1]); !fault.Is(err, fault.KindNotFound) || second.Stored != 2000 {
		t.Errorf("the first went on (%v), or the second is at %d", err, second.Stored)
	}
	for part, err := range archive.Parts(bytes.NewReader(file), second.Stored) {
		to.must(fault.First(err, to.Restore(t.Context(), by, second.ID, part)))
	}
	to.must(to.Finish(t.Context(), by, second.ID))
	if !reflect.DeepEqual(from.records(), to.records()) {
		t.Errorf("%d records of %d", len(to.records()), len(from.records()))
	}
}

func zipped(text string) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.Bytes()
}

func TestAnArchiveCutAnywhereIsRefused(t *testing.T) {
	file := start(t).backup()
	for n := range len(file) {
		if _, err := archive.Verify(bytes.NewReader(file[:n]), app.RecordKinds); err == nil {
			t.Fatalf("%d bytes of %d passed", n, len(file))
		}
	}
}

func TestBlankLinesAndWindowsLineEndsAreHarmless(t *testing.T) {
	text := `{"perch_backup":{"format":1}}` + "\r\n \r\n" + `{"item":{"key":["a","b"],"version":"v"}}` + "\r\n" + `{"end":{"items":1}}` + "\r\n\r\n"
	if totals, err := archive.Verify(bytes.NewReader(zipped(text)), app.RecordKinds); totals.Items != 1 || err != nil {
		t.Errorf("got %+v, %v", totals, err)
	}
}

func TestForeignArchivesAreRefusedWithTheCause(t *testing.T) {
	const header, end = `{"perch_backup":{"format":1}}` + "\n", `{"end":{"items":0,"files":0}}` + "\n"
	for want, file := range map[string][]byte{
		"which is a gzip file": []byte(header + end),
		"line 1":               zipped("name,state\n"),
		"neither a record":     zipped(`{"agents":[]}`),
		"start is missing":     zipped(end),
		"upgrade Perch":        zipped(`{"perch_backup":{"format":99}}`),
		"more than one backup": zipped(header + end + header + end),
		"no closing line":      zipped(header + `{"end":{"items":1}}`),
		"invalid blob key":     zipped(header + `{"file":{"key":"docs/../../x"}}`),
		"of no kind":           zipped(header + `{"file":{"key":"models/x"}}`),
		"past a limit":         zipped(header + `{"item":{"key":["p",""],"version":"v"}}`),
		"too long":             zipped(header + strings.Repeat(" ", 7<<20)),
	} {
		if _, err := archive.Verify(bytes.NewReader(file), app.RecordKinds); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzVerifiedArchivesRestore(f *testing.F) {
	f.Add(`{"item":{"key":["default#X","a"],"version":"v","record":{"a":1},"queue":"q","due":"2126-01-01T00:00:00Z"}}`, 1, 0)
	f.Add(`{"file":{"key":"docs/a","data":"AA=="}}`, 0, 1)
	f.Fuzz(func(t *testing.T, body string, items, files int) {
		file := zipped(fmt.Sprintf(`{"perch_backup":{"format":1}}`+"\n%s\n"+`{"end":{"items":%d,"files":%d}}`, body, items, files))
		if _, err := archive.Verify(bytes.NewReader(file), app.RecordKinds); err == nil {
			p := start(t)
			p.must(p.restore(file, false))
		}
	})
}
