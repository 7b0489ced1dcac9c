package errorgroup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"perch/shared/base/text"

	"perch/shared/store/table"
)

// What format 1 took for the parts of a message that vary. These never change.
var (
	urlPath  = text.LazyRegexp(`(://[^/\s]*)[^\s"')]*`)
	filePath = text.LazyRegexp(`(^|[\s"'(\[=<])(?:(?:[A-Za-z]:|~|\.{1,2})?[/\\][^\s"'()\[\]<>:,]+|[\pL\pN_.@-]+(?:[/\\][\pL\pN_.@-]+){2,}|[\pL\pN_.@-]+[/\\][\pL\pN_@-]+\.[\w.]*\w)`)
	idLike   = text.LazyRegexp(`[\w-]*\d[\w-]*(?:[.:,]\d\w*)*|\b[a-f]{8,}\b`)
)

// Format1Fingerprint is the fingerprint that format 1 stored for a message. It
// serves only to find the groups, repeat windows and loops of that format.
func Format1Fingerprint(message string) string {
	text := urlPath().ReplaceAllString(message, "$1")
	text = filePath().ReplaceAllString(text, "$1<path>")
	text = idLike().ReplaceAllString(text, "<id>")
	sum := sha256.Sum256([]byte(strings.Join(strings.Fields(text), " ")))
	return hex.EncodeToString(sum[:8])
}

// searchedErrors and searchedBytes bound the look through an old group's latest errors.
const searchedErrors, searchedBytes = 500, 1 << 20

// inherit links the first error of a fingerprint to the group that format 1
// would have put it in, if there is one. That group may hold several errors. The
// one in its title goes on in it, by an alias, so that its address, count and
// resolution hold. Each other that it has had starts a group which is not new.
func (s Store) inherit(ctx context.Context, groups map[string]*Stored, e Error) ([]table.Op, error) {
	former := Format1Fingerprint(e.Message)
	if former == e.Fingerprint {
		return nil, nil // the error was reported before the upgrade
	}
	old, err := s.follow(ctx, groups, former)
	if err != nil || !old.Item.Exists() {
		return nil, err
	}
	earlier, err := s.latestErrors(ctx, former)
	if err != nil {
		return nil, err
	}
	fresh, shown := groups[e.Fingerprint], old.Title
	if len(earlier) > 0 && titleOf(earlier[0]) == old.Title {
		shown = earlier[0].Message // a title may be cut
	}
	if old.Alias == "" && Fingerprint(shown) == e.Fingerprint {
		old.Alias, groups[e.Fingerprint] = e.Fingerprint, old
		return []table.Op{table.Put(fresh.Item.With(alias{SameAs: former}))}, nil
	}
	for _, other := range slices.Backward(earlier) {
		if Fingerprint(other.Message) == e.Fingerprint {
			fresh.FirstSeen, fresh.ResolvedAt, fresh.Reopened = other.At, old.ResolvedAt, old.Reopened
			break
		}
	}
	return nil, nil
}

// latestErrors returns some of the errors that have a fingerprint, newest first.
func (s Store) latestErrors(ctx context.Context, fingerprint string) (errs []Error, err error) {
	bytes := 0
	for e, err := range s.history(ctx, Group{Fingerprint: fingerprint}) {
		if err != nil {
			return nil, err
		}
		errs = append(errs, e)
		bytes += len(e.Message)
		if len(errs) == searchedErrors || bytes >= searchedBytes {
			break
		}
	}
	return errs, nil
}

// linkEarly links a group of format 1 to the fingerprint that its error has now,
// before that error comes back, since a fix is stored under it. Put stores the link.
func (s Store) linkEarly(ctx context.Context, g *Stored) error {
	if g.Count == 0 || g.fixFingerprint() != g.Fingerprint || Fingerprint(g.Title) == g.Fingerprint {
		return nil
	}
	latest, err := table.Collect(s.history(ctx, g.Group), 1) // the title may be cut
	if err != nil || len(latest) == 0 {
		return err
	}
	now := Fingerprint(latest[0].Message)
	if now == g.Fingerprint {
		return nil
	}
	items, err := s.Table.Get(ctx, Key(s.Workspace, now))
	if err != nil {
		return err
	}
	if items[0].Exists() {
		g.FixUnder = now
	} else {
		g.Alias, g.newAlias = now, items[0]
	}
	return nil
}
