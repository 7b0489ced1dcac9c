package vault_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"perch/shared/store/kind"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
	"perch/shared/store/vault"
	"perch/shared/store/vault/keyfile"
)

const (
	firstKey  = "the-first-key-0123456789-abcdefghij"
	secondKey = "the-second-key-0123456789-abcdefghij"
)

var (
	here  = vault.Place{Item: table.Key{PK: "team#NOTE", SK: "one"}, Field: "token"}
	kinds = kind.List{{Name: "note", PK: "{ws}#NOTE", SK: "{id}", Secret: true}}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// host is a table and a key file, with the secrets that were sealed there.
type host struct {
	testing.TB
	table table.Table
	file  keyfile.File

	mu     sync.Mutex
	sealed map[string]vault.Secret[string]
}

func newHost(t testing.TB) *host {
	return &host{TB: t, table: tabletest.Temp(t), file: keyfile.In(t.TempDir()), sealed: map[string]vault.Secret[string]{}}
}

func (h *host) config(given ...string) vault.Config {
	return vault.Config{Table: h.table, Store: h.file, Given: given, Kinds: kinds, Now: time.Now}
}

// instance has nothing in memory.
func (h *host) instance(given ...string) *vault.Vault { return vault.New(h.config(given...)) }

func (h *host) check(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) seal(v *vault.Vault, value string) {
	secret, err := vault.Seal(h.Context(), v, here, value)
	if err != nil {
		h.Errorf("seal %s: %v", value, err)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sealed[value] = secret
}

func (h *host) expectAllOpen(v *vault.Vault, when string) {
	h.Helper()
	for want, secret := range h.sealed {
		if got, err := secret.Open(h.Context(), v, here); got != want {
			h.Errorf("%s, %q opens as %q, %v", when, want, got, err)
		}
	}
}

func (h *host) expectNoneOpens(v *vault.Vault, when string) {
	h.Helper()
	for value, secret := range h.sealed {
		if _, err := secret.Open(h.Context(), v, here); !errors.Is(err, vault.ErrUnreadable) {
			h.Errorf("%s, opening %q gives %v", when, value, err)
		}
	}
}

func TestASecretOpensOnlyInItsOwnPlace(t *testing.T) {
	h := newHost(t)
	v := h.instance()
	h.seal(v, "hunter2")
	h.expectAllOpen(v, "in its place")
	secret := h.sealed["hunter2"]
	for _, other := range []vault.Place{
		{Item: table.Key{PK: "rival#NOTE", SK: "one"}, Field: "token"},
		{Item: table.Key{PK: "team#NOTE", SK: "two"}, Field: "token"},
		{Item: table.Key{PK: "team#NOTE", SK: "onet"}, Field: "oken"},
		{Item: here.Item, Field: "url"},
	} {
		if got, err := secret.Open(t.Context(), v, other); !errors.Is(err, vault.ErrUnreadable) {
			t.Errorf("at %v: got %q, %v", other, got, err)
		}
	}
	for n := 1; n < len(secret.Sealed); n++ {
		if got, err := (vault.Secret[string]{Sealed: secret.Sealed[:n]}).Open(t.Context(), v, here); !errors.Is(err, vault.ErrUnreadable) {
			t.Errorf("cut to %d: got %q, %v", n, got, err)
		}
	}
}

func TestNothingIsReadTwiceAndNoKeyIsMadeForNothing(t *testing.T) {
	h := newHost(t)
	meter := tabletest.NewMeter(h.table)
	h.table = meter
	h.check(h.instance().Unlock(t.Context()))
	must(h.instance().Unreadable(t.Context(), "team"))
	if _, err := os.Stat(string(h.file)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with no secret, the key's file: %v", err)
	}

	h.seal(h.instance(), "hunter2")
	now := time.Now()
	config := h.config()
	config.Now = func() time.Time { return now }
	expectReads := func(want int, when string, open func()) {
		meter.Take()
		open()
		open()
		if got := meter.Take().Calls; got != want {
			t.Errorf("%s: %d calls of the table, want %d", when, got, want)
		}
	}
	v := vault.New(config)
	expectReads(1, "cold", func() { h.expectAllOpen(v, "cold") })
	expectReads(0, "warm", func() { h.expectAllOpen(v, "warm") })

	h.check(os.Rename(string(h.file), string(h.file)+".away"))
	v = vault.New(config)
	expectReads(1, "lost", func() { h.expectNoneOpens(v, "lost") })
	h.check(os.Rename(string(h.file)+".away", string(h.file)))
	now = now.Add(vault.RecheckAfter)
	h.expectAllOpen(v, "back")
}

func TestInstancesThatRaceToMakeTheKeyAgree(t *testing.T) {
	h := newHost(t)
	var racing sync.WaitGroup
	for i := range 8 {
		racing.Go(func() { h.seal(h.instance(), fmt.Sprint(i)) })
	}
	racing.Wait()
	h.expectAllOpen(h.instance(), "after the race")
}

func TestAWrongOrDamagedKeyTakesReplacementsWhichTheRightOneOpens(t *testing.T) {
	for name, content := range map[string]string{"another key": secondKey, "empty": "", "cut short": "ABCDEF", "binary": "\x00\xff\xfe"} {
		h := newHost(t)
		h.seal(h.instance(), "before")
		right := must(os.ReadFile(string(h.file)))
		h.check(os.WriteFile(string(h.file), []byte(content), 0o600))
		h.expectNoneOpens(h.instance(), name)
		h.seal(h.instance(), "meanwhile")
		if got, err := h.sealed["meanwhile"].Open(t.Context(), h.instance(), here); err != nil {
			t.Errorf("%s: the replacement opens as %q, %v", name, got, err)
		}
		// As an editor on Windows saves it.
		h.check(os.WriteFile(string(h.file), append([]byte("\ufeff"), bytes.ReplaceAll(right, []byte("\n"), []byte("\r\n"))...), 0o600))
		h.expectAllOpen(h.instance(), name+", and put back")
	}
}

// unreachable is a KeyStore that is down.
type unreachable struct{ vault.KeyStore }

func (unreachable) Load(context.Context) (string, error) { return "", errors.New("throttled") }

func TestAKeyStoreThatIsDownIsNotTakenForAnEmptyOne(t *testing.T) {
	h := newHost(t)
	h.seal(h.instance(), "hunter2")
	config := h.config()
	config.Store = unreachable{h.file}
	v := vault.New(config)
	_, sealErr := vault.Seal(t.Context(), v, here, "new")
	_, _, backupErr := v.Reveal(t.Context(), table.Item{Key: here.Item}.With(h.sealed))
	for _, err := range []error{sealErr, backupErr, v.Rotate(t.Context())} {
		if !errors.Is(err, vault.ErrKeyStore) {
			t.Errorf("got %v", err)
		}
	}
	h.expectAllOpen(h.instance(), "afterwards")
}

func FuzzARecordSurvivesABackup(f *testing.F) {
	type note struct {
		Title   string                          `json:"title"`
		Secrets map[string]vault.Secret[string] `json:"secrets"`
	}
	f.Add("plain", "hunter2")
	f.Add(`{"$sealed":"a.b","field":"token"}`, `{"$clear":1}`)
	f.Add(`$sealed`, "<\u2028\\\">")
	f.Add(`$clear`, "")
	h := newHost(f)
	from, to := h.instance(), newHost(f).instance()
	f.Fuzz(func(t *testing.T, title, value string) {
		var want string
		if err := json.Unmarshal(must(json.Marshal(value)), &want); err != nil {
			t.Fatal(err)
		}
		secret := must(vault.Seal(t.Context(), from, here, value))
		stored := table.Item{Key: here.Item}.With(note{Title: title, Secrets: map[string]vault.Secret[string]{title: secret}})
		revealed, unreadable, err := from.Reveal(t.Context(), stored)
		if err != nil || len(unreadable) > 0 {
			t.Fatal(unreadable, err)
		}
		restored := must(table.Decode[note](must(to.Conceal(t.Context(), revealed))))
		got, err := restored.Secrets[restored.Title].Open(t.Context(), to, here)
		if got != want || err != nil || restored.Title != must(table.Decode[note](stored)).Title {
			t.Errorf("got %q under %q, %v", got, restored.Title, err)
		}
	})
}
