package authorize

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"perch/shared/fleet/vocab"
	"perch/shared/store/table"
)

const (
	// UnusedClientLasts is how long a registration lasts if nobody allows its client.
	UnusedClientLasts = 24 * time.Hour

	maxNameChars     = 200
	maxRedirects     = 10
	maxRedirectBytes = 512
)

// Client is a program that asks for tokens. Every client is public: it has no secret.
type Client struct {
	ID           string   `json:"client_id"`
	Name         string   `json:"client_name,omitempty"`
	RedirectURIs []string `json:"redirect_uris"`
}

// Label is the client's name, as a person is shown it.
func (c Client) Label() string { return cmp.Or(c.Name, c.Publisher(), "A client with no name") }

// Publisher is the host that serves the client's metadata document, or "".
func (c Client) Publisher() string {
	if address, err := url.Parse(c.ID); err == nil && isDocumentURL(c.ID) {
		return address.Host
	}
	return ""
}

// registration is a client that registered itself.
type registration struct {
	Client
	// Until is zero once somebody has allowed the client.
	Until time.Time `json:"until,omitzero"`
}

func clientAt(id string) table.Key { return table.Key{PK: "CLIENT#" + id, SK: "CLIENT"} }

// Register stores a client under a new id (RFC 7591).
func (s *Service) Register(ctx context.Context, name string, redirectURIs []string) (Client, error) {
	c := Client{ID: rand.Text(), Name: strings.TrimSpace(name), RedirectURIs: redirectURIs}
	if err := c.check(); err != nil {
		return Client{}, err
	}
	until := s.Now().Add(UnusedClientLasts)
	item := table.Item{Key: clientAt(c.ID), Expires: until}
	if err := s.Table.Write(ctx, table.Put(item.With(registration{Client: c, Until: until}))); err != nil {
		return Client{}, fmt.Errorf("store client: %w", err)
	}
	return c, nil
}

// client returns the client with an id: `perch login`, a registered one, or one that a document describes.
func (s *Service) client(ctx context.Context, id string) (Client, error) {
	switch {
	case id == "":
		return Client{}, Refuse(InvalidRequest, "client_id is required.")
	case id == vocab.LoginClientID:
		return Client{ID: id, Name: "perch", RedirectURIs: []string{"http://127.0.0.1/callback"}}, nil
	case isDocumentURL(id):
		return s.describedClient(ctx, id)
	}
	registered, item, err := table.Load[registration](ctx, s.Table, clientAt(id))
	if err != nil {
		return Client{}, fmt.Errorf("load client: %w", err)
	}
	if !item.Exists() || (!registered.Until.IsZero() && !s.Now().Before(registered.Until)) {
		return Client{}, Refuse(InvalidClient, "Perch does not know this client, or its registration has expired. Remove Perch from the client, and add it again.")
	}
	return registered.Client, nil
}

// keep returns the write, if one is needed, that stops a client's registration from expiring.
func (c Client) keep() []table.Op {
	if c.ID == vocab.LoginClientID || isDocumentURL(c.ID) {
		return nil
	}
	return []table.Op{table.Overwrite(table.Item{Key: clientAt(c.ID)}.With(registration{Client: c}))}
}

// onMachine adds to the name of `perch login` the machine that it says it is on.
func (c Client) onMachine(machine string) (Client, error) {
	if c.ID != vocab.LoginClientID || machine == "" {
		return c, nil
	}
	c.Name += " on " + machine
	if !readable(c.Name) {
		return c, Refuse(InvalidRequest, "machine must be a short line of plain text.")
	}
	return c, nil
}

// readable reports whether a name is short, and cannot hide or reorder the text around it.
func readable(name string) bool {
	return utf8.ValidString(name) && utf8.RuneCountInString(name) <= maxNameChars &&
		!strings.ContainsFunc(name, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) })
}

func (c Client) check() error {
	if !readable(c.Name) {
		return Refuse(InvalidClientMetadata, "client_name must be one line of at most %d characters.", maxNameChars)
	}
	if len(c.RedirectURIs) == 0 || len(c.RedirectURIs) > maxRedirects {
		return Refuse(InvalidRedirectURI, "redirect_uris must list 1 to %d addresses.", maxRedirects)
	}
	for _, uri := range c.RedirectURIs {
		if problem := redirectProblem(uri); problem != "" {
			return Refuse(InvalidRedirectURI, "The redirect URI '%.200s' %s.", uri, problem)
		}
	}
	return nil
}

// browserSchemes do not lead to an application of the client's.
var browserSchemes = []string{"about", "blob", "data", "file", "filesystem", "ftp", "intent", "javascript", "mailto", "vbscript", "view-source", "ws", "wss"}

// redirectProblem says why an address cannot take a code, or is "". Beside
// https and loopback, an application's own scheme can, as Cursor's does.
func redirectProblem(uri string) string {
	address, err := url.Parse(uri)
	switch {
	case len(uri) > maxRedirectBytes:
		return fmt.Sprintf("is longer than %d bytes", maxRedirectBytes)
	case err != nil || address.Scheme == "" || address.Opaque != "":
		return "is not an absolute URL"
	case strings.ContainsFunc(uri, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' }) || strings.Contains(address.Host, "%") || !isASCII(address.Host):
		return "has a space, a backslash or a character outside ASCII"
	case strings.Contains(uri, "#") || address.User != nil:
		return "has a fragment or a user name"
	case slices.Contains(browserSchemes, address.Scheme),
		address.Scheme == "http" && !isLoopback(address.Hostname()),
		address.Scheme == "https" && address.Hostname() == "":
		return "must be https, http on loopback, or an application's own scheme"
	}
	return ""
}

func isASCII(s string) bool { return utf8.RuneCountInString(s) == len(s) && utf8.ValidString(s) }

// redirectFor returns the address that a request names, if it is one of the
// client's. On loopback the port may differ, since a client takes a free one.
func (c Client) redirectFor(asked string) (*url.URL, error) {
	if asked == "" && len(c.RedirectURIs) == 1 {
		asked = c.RedirectURIs[0]
	}
	listed := slices.ContainsFunc(c.RedirectURIs, func(uri string) bool { return withoutLoopbackPort(uri) == withoutLoopbackPort(asked) })
	if !listed || redirectProblem(asked) != "" {
		return nil, Refuse(InvalidRequest, "The redirect_uri '%.200s' is not one that this client has registered, so Perch will not send you there.", asked)
	}
	return url.Parse(asked)
}

func withoutLoopbackPort(uri string) string {
	address, err := url.Parse(uri)
	if err != nil || !onLoopback(address) {
		return uri
	}
	return strings.Replace(uri, address.Host, strings.TrimSuffix(address.Host, ":"+address.Port()), 1)
}

func onLoopback(address *url.URL) bool {
	return address.Scheme == "http" && isLoopback(address.Hostname())
}
