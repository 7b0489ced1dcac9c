package authorize

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"perch/shared/base/egress"
)

const (
	maxDocumentBytes    = 64 << 10
	maxDocumentURLBytes = 512
	fetchTimeout        = 5 * time.Second
	maxDocumentAge      = time.Hour
)

// document is a client ID metadata document: a client's id is the address that serves it.
type document struct {
	Client
	AuthMethod  string   `json:"token_endpoint_auth_method"`
	AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
}

type cachedClient struct {
	client Client
	until  time.Time
}

// standIns take the place of two documents that Perch cannot fetch, as on a
// network with no way out. Their clients try no other way of registering. With
// redirects to loopback alone, they allow nothing that a registration does not.
var standIns = map[string]string{
	"https://claude.ai/oauth/claude-code-client-metadata": "Claude Code",
	"https://chatgpt.com/oauth/codex/client.json":         "Codex",
}

func isDocumentURL(id string) bool { return strings.Contains(id, "://") }

// describedClient reads a client's document, or the copy that its headers let this instance keep.
func (s *Service) describedClient(ctx context.Context, id string) (Client, error) {
	if cached, ok := s.documents.Get(id); ok && s.Now().Before(cached.until) {
		return cached.client, nil
	}
	if !validDocumentURL(id) {
		return Client{}, Refuse(InvalidClient, "The client_id '%.200s' must be an https URL with a plain path, and no fragment or user name.", id)
	}
	body, header, err := s.fetch(ctx, id)
	if name, known := standIns[id]; known && err != nil {
		client := Client{ID: id, Name: name, RedirectURIs: []string{"http://127.0.0.1/callback", "http://localhost/callback"}}
		s.documents.Add(id, cachedClient{client: client, until: s.Now().Add(time.Minute)}) // so that Allow does not wait again
		return client, nil                                                                 //nolint:nilerr // the stand-in answers for the document
	}
	if err != nil {
		return Client{}, Refuse(InvalidClient, "Perch cannot fetch the client's metadata document, %s: %v.", id, egress.Scrub(err))
	}
	client, err := parseDocument(id, body)
	if err != nil {
		return Client{}, Refuse(InvalidClient, "The client's metadata document, %s, is not valid: %v", id, err)
	}
	s.documents.Add(id, cachedClient{client: client, until: s.Now().Add(freshFor(header))})
	return client, nil
}

func validDocumentURL(id string) bool {
	address, err := url.Parse(id)
	if err != nil || address.Scheme != "https" || len(id) > maxDocumentURLBytes || redirectProblem(id) != "" {
		return false
	}
	return len(address.Path) > 1 && path.Clean(address.Path) == strings.TrimSuffix(address.Path, "/")
}

// fetch follows no redirect: the consent page names the id's host as the publisher.
func (s *Service) fetch(ctx context.Context, address string) ([]byte, http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Accept", "application/json")
	direct := *s.Egress
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := direct.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, nil, fmt.Errorf("it answered %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDocumentBytes+1))
	if len(body) > maxDocumentBytes {
		return nil, nil, fmt.Errorf("it is larger than %d KiB", maxDocumentBytes>>10)
	}
	return body, response.Header, err
}

// parseDocument quotes nothing of a body that is not the client's own document.
func parseDocument(id string, body []byte) (Client, error) {
	var d document
	switch {
	case json.Unmarshal(body, &d) != nil:
		return Client{}, errors.New("it is not a JSON object with client_id, client_name and redirect_uris")
	case d.ID != id:
		return Client{}, errors.New("its client_id is not its own address")
	case d.AuthMethod != "" && d.AuthMethod != "none" && !slices.Contains(d.AuthMethods, "none"):
		return Client{}, errors.New("it does not offer the token_endpoint_auth_method 'none', which is the only one that Perch has")
	}
	d.Name = strings.TrimSpace(d.Name)
	return d.Client, d.check()
}

// freshFor is how long a reply's headers let it be used again, up to maxDocumentAge.
func freshFor(header http.Header) time.Duration {
	var seconds int64
	for directive := range strings.SplitSeq(strings.ToLower(strings.Join(header.Values("Cache-Control"), ",")), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(directive), "="); name {
		case "no-store", "no-cache":
			return 0
		case "max-age":
			seconds, _ = strconv.ParseInt(value, 10, 32) // one that is no number allows nothing
		}
	}
	age, _ := strconv.ParseUint(header.Get("Age"), 10, 32) // likewise, none has passed
	return min(time.Duration(seconds-int64(age))*time.Second, maxDocumentAge)
}
