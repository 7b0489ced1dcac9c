package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"perch/shared/base/text"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
	"perch/shared/store/table"
)

// Limits on what admins enter.
const (
	MaxServers           = 200
	maxHeaders           = 20
	maxHeaderBytes       = 8 << 10
	maxInstructionsBytes = 32 << 10
)

// NewServer is a server to add.
type NewServer struct {
	Name         string            `json:"name,omitempty" doc:"The prefix of its tools' names. By default, made from the URL's host."`
	URL          string            `json:"url" doc:"A Streamable HTTP or SSE address. Only its origin can be read back."`
	Headers      map[string]string `json:"headers,omitempty" doc:"Sent to that origin only. Their values cannot be read back."`
	Instructions string            `json:"instructions,omitempty" doc:"Offered to clients as a prompt."`
	HoldChanges  bool              `json:"hold_changes,omitempty" doc:"Keep new and changed tools, prompts and resources from agents until an admin approves them."`
	Disabled     bool              `json:"disabled,omitempty"`
	SignInSettings

	// CatalogName is the catalog entry that it is added from, if any.
	CatalogName string `json:"-"`
	// filter is stored in the same write, so that what it denies is never on offer.
	filter policy.Filter
}

// Edit changes a server. What is nil stays as it is.
type Edit struct {
	URL          *string           `json:"url,omitempty" doc:"A new URL disconnects its accounts. A new origin also drops the stored headers and the client secret."`
	Headers      map[string]string `json:"headers,omitempty" doc:"Sets these headers and keeps the others. An empty value removes one."`
	Instructions *string           `json:"instructions,omitempty"`
	HoldChanges  *bool             `json:"hold_changes,omitempty"`
	Disabled     *bool             `json:"disabled,omitempty"`
	SignInEdit
}

func (in NewServer) asEdit() Edit {
	return Edit{URL: &in.URL, Headers: in.Headers, Instructions: &in.Instructions, HoldChanges: &in.HoldChanges, Disabled: &in.Disabled, SignInEdit: in.edit()}
}

// Add stores a server and reads its lists. A server that cannot be read is
// added all the same, and its Health says why.
func (s *Service) Add(ctx context.Context, by access.Principal, in NewServer) (Server, error) {
	in.Name = cmp.Or(strings.TrimSpace(in.Name), nameFromURL(in.URL))
	if err := s.create(ctx, by, in); err != nil {
		return Server{}, err
	}
	return s.reread(ctx, by, in.Name)
}

func (s *Service) create(ctx context.Context, by access.Principal, in NewServer) error {
	r := record{Workspace: by.Workspace, Name: strings.TrimSpace(in.Name), CatalogName: in.CatalogName, CreatedAt: s.Now().UTC()}
	edit := in.asEdit()
	if err := CheckServerName(r.Name); err != nil {
		return err
	}
	if err := s.checkEdit(ctx, edit); err != nil {
		return err
	}
	if err := s.apply(ctx, &r, edit); err != nil {
		return err
	}
	all, err := s.loadConfig(ctx, by.Workspace)
	if err != nil {
		return err
	}
	if err := checkRoom(all.servers, r.Name); err != nil {
		return err
	}
	return table.Retry(ctx, func() error {
		_, it, err := table.Load[record](ctx, s.Table, serverKey(by.Workspace, r.Name))
		if err != nil {
			return err
		}
		if it.Exists() {
			return fault.Taken("There is already a server named %s", r.Name)
		}
		narrowing, err := s.narrowFilter(ctx, by, r.Name, in.filter)
		if err != nil {
			return err
		}
		return s.Table.Write(ctx, append(narrowing, r.put(it), by.Audit(s.Now(), "added server", r.Name))...)
	})
}

// checkRoom refuses a new server whose name is taken, or that is one too many.
func checkRoom(servers []record, name string) error {
	for _, other := range servers {
		if strings.EqualFold(other.Name, name) { // filters would not tell the two apart
			return fault.Taken("There is already a server named %s", other.Name)
		}
	}
	if len(servers) >= MaxServers {
		return fault.Conflict("This workspace has %d servers, which is the limit; remove one first", MaxServers)
	}
	return nil
}

// Edit changes a server, and reads its lists again if its address, headers or state changed.
func (s *Service) Edit(ctx context.Context, by access.Principal, name string, edit Edit) (Server, error) {
	unread, err := s.storeEdit(ctx, by, name, edit)
	if err != nil {
		return Server{}, err
	}
	if unread {
		return s.reread(ctx, by, name)
	}
	s.reindex(ctx, by.Workspace)
	return s.Server(ctx, by, name)
}

// storeEdit reports whether the server's lists are to be read again.
func (s *Service) storeEdit(ctx context.Context, by access.Principal, name string, edit Edit) (unread bool, err error) {
	if err := s.checkEdit(ctx, edit); err != nil {
		return false, err
	}
	var before, after record
	err = s.update(ctx, by.Workspace, name, func(r *record) ([]table.Op, error) {
		before = *r
		if err := s.apply(ctx, r, edit); err != nil {
			return nil, err
		}
		after = *r
		audit, err := by.AuditEdit(s.Now(), edit.verb()+" server", name, before.settings(), after.settings())
		return []table.Op{audit}, err
	})
	if err != nil || before.sameEndpoint(after) && before.Disabled == after.Disabled {
		return false, err
	}
	s.dropSessions(ctx, before)
	if before.SignIn.Version != after.SignIn.Version {
		s.EndStaleAccounts(ctx, by.Workspace, name)
	}
	return true, nil
}

// Remove deletes a server, with its secrets, accounts, lists and figures. Policy that
// names it stays, so that adding it again opens nothing by surprise.
func (s *Service) Remove(ctx context.Context, by access.Principal, name string) error {
	err := table.Retry(ctx, func() error {
		r, it, err := s.loadServer(ctx, by.Workspace, name)
		if err != nil {
			return err
		}
		s.dropSessions(ctx, r)
		s.meter.forget(usageKey(by.Workspace, name))
		return s.Table.Write(ctx, append(r.dropCopies(record{}), table.Delete(it), table.Remove(usageKey(by.Workspace, name)),
			table.Remove(vettedKey(by.Workspace, name)), by.Audit(s.Now(), "removed server", name))...)
	})
	if err == nil {
		s.EndStaleAccounts(ctx, by.Workspace, name)
		s.reindex(ctx, by.Workspace)
	}
	return err
}

// BearerToken is the header that carries a token as a person pastes it: bare,
// or with its scheme.
func BearerToken(token string) map[string]string {
	token = plainSpaces(token)
	if !strings.Contains(token, " ") {
		token = "Bearer " + token
	}
	return map[string]string{"Authorization": token}
}

// plainSpaces trims a header's value, and undoes the no-break spaces of text that is copied from a web page.
func plainSpaces(value string) string {
	return strings.TrimSpace(strings.ReplaceAll(value, "\u00a0", " "))
}

var (
	headerName = text.LazyRegexp("^[A-Za-z0-9!#$%&'*+.^_`|~-]{1,128}$")
	// ownHeader matches what the transport sets. With an idempotency key,
	// net/http would feel free to send a call twice.
	ownHeader = text.LazyRegexp(`(?i)^(host|connection|content-length|transfer-encoding|upgrade|accept-encoding|last-event-id|mcp-session-id|(x-)?idempotency-key)$`)
	control   = text.LazyRegexp(`[\x00-\x08\x0a-\x1f\x7f]`)
)

func (s *Service) checkEdit(ctx context.Context, edit Edit) error {
	errs := []error{edit.check()}
	if edit.URL != nil {
		address := strings.TrimSpace(*edit.URL)
		if address == "" {
			return fault.Invalid("url", "url is required")
		}
		if err := refuseVariable("url", "url", address); err != nil {
			return err
		}
		errs = append(errs, s.Guard.Check(ctx, "url", address))
	}
	if edit.Instructions != nil {
		errs = append(errs, fault.MaxBytes("instructions", *edit.Instructions, maxInstructionsBytes))
	}
	for _, name := range slices.Sorted(maps.Keys(edit.Headers)) {
		errs = append(errs, checkHeader(strings.TrimSpace(name), plainSpaces(edit.Headers[name])))
	}
	return fault.First(errs...)
}

func checkHeader(name, value string) error {
	switch {
	case !headerName().MatchString(name): // and it is not quoted: it may be a value in the wrong place
		return fault.Invalid("headers", "a header's name must be one word, such as Authorization or X-API-Key")
	case ownHeader().MatchString(name):
		return fault.Invalid("headers", "the header %s is set by Perch itself; leave it out", name)
	case control().MatchString(value):
		return fault.Invalid("headers", "the header %s has a line break or a control character in it", name)
	case len(value) > maxHeaderBytes:
		return fault.TooLarge("headers", "the header %s has %d bytes; the limit is %d KiB", name, len(value), maxHeaderBytes>>10)
	}
	return refuseVariable("headers", "the header "+name, value)
}

// verb says in the audit log what an edit does.
func (e Edit) verb() string {
	switch {
	case e.Disabled == nil || e.URL != nil || len(e.Headers) > 0 || e.Instructions != nil || e.HoldChanges != nil || e.SignInEdit != (SignInEdit{}):
		return "edited"
	case *e.Disabled:
		return "disabled"
	}
	return "enabled"
}

func (s *Service) apply(ctx context.Context, r *record, edit Edit) error {
	before := *r
	if err := s.editEndpoint(ctx, r, edit); err != nil {
		return err
	}
	if err := s.editSignIn(ctx, r, before, edit.SignInEdit); err != nil {
		return err
	}
	if edit.Instructions != nil {
		r.Instructions = strings.TrimSpace(*edit.Instructions)
	}
	if edit.HoldChanges != nil {
		r.Hold = *edit.HoldChanges
	}
	if edit.Disabled != nil {
		r.Disabled = *edit.Disabled
	}
	return nil
}

func sameOrigin(a, b string) bool {
	first, errA := url.Parse(a)
	second, errB := url.Parse(b)
	return errors.Join(errA, errB) == nil && upstream.Origin(first) == upstream.Origin(second)
}

// update changes a server's record in one conditional write, together with
// what change returns. Stored lists that it no longer names go in that write.
func (s *Service) update(ctx context.Context, workspace, name string, change func(*record) ([]table.Op, error)) error {
	return table.Retry(ctx, func() error {
		before, it, err := s.loadServer(ctx, workspace, name)
		if err != nil {
			return err
		}
		after := before
		ops, err := change(&after)
		if err != nil {
			return err
		}
		after.revise(before, s.Now())
		if err := s.Table.Write(ctx, slices.Concat(ops, before.dropCopies(after), []table.Op{after.put(it)})...); err != nil {
			return fmt.Errorf("store server %s: %w", name, err)
		}
		return nil
	})
}
