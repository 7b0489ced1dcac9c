// Package source reads the lists of MCP servers that the catalog is made from,
// one file for each format. Their addresses are the operator's own settings,
// and so are trusted as given. What is in the lists is not.
package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"perch/shared/base/text"

	"perch/shared/base/egress"
	"perch/shared/base/settings"
	"perch/shared/catalog"
)

const (
	pageSize       = 100
	pageTimeout    = time.Minute
	maxPageBytes   = 32 << 20
	maxRowBytes    = 256 << 10
	maxCursorBytes = 4 << 10
	maxVersion     = 255
	// maxWays bounds the remotes of an entry, and its packages.
	maxWays = 64
)

// Configured returns the sources that the settings turn on, most trusted first.
func Configured(s settings.Settings, now func() time.Time) (sources []catalog.Source) {
	c := s.Catalog
	for _, name := range c.Sources {
		at := func(base string, headers map[string]string) api {
			return api{name: name, base: base, headers: headers, now: now}
		}
		switch name {
		case "registry":
			sources = append(sources, registry{at(s.RegistryURL, bearer(c.RegistryToken))})
		case "pulsemcp":
			sources = append(sources, registry{at(c.PulseMCPURL, map[string]string{"X-API-Key": c.PulseMCPKey, "X-Tenant-ID": c.PulseMCPTenant})})
		case "glama":
			sources = append(sources, glama{at(c.GlamaURL, bearer(c.GlamaKey))})
		case "npm":
			sources = append(sources, npm{at(c.NPMURL, nil)})
		}
	}
	return sources
}

func bearer(token string) map[string]string {
	if token == "" {
		return nil
	}
	return map[string]string{"Authorization": "Bearer " + token}
}

// api is what the sources have in common.
type api struct {
	name, base string
	headers    map[string]string
	now        func() time.Time
}

func (a api) Name() string    { return a.name }
func (a api) Address() string { return a.base }

// get decodes one reply. Its errors hold neither the URL nor the reply's text.
func (a api) get(ctx context.Context, path string, query url.Values, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.base+path+"?"+query.Encode(), nil)
	if err != nil {
		return egress.Scrub(err)
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "perch/"+settings.Version)
	for name, value := range a.headers {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := (&http.Client{CheckRedirect: a.redirect}).Do(request)
	if err != nil {
		return &catalog.Busy{Cause: egress.Scrub(err)}
	}
	defer response.Body.Close()
	if status := response.StatusCode; status != http.StatusOK {
		cause := fmt.Errorf("it answered %d %s", status, http.StatusText(status))
		if throttled := status == http.StatusTooManyRequests; throttled || status >= 500 {
			return &catalog.Busy{Cause: cause, Throttled: throttled, RetryAt: a.retryAt(response.Header.Get("Retry-After"))}
		}
		return cause
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes+1))
	switch {
	case err != nil:
		return &catalog.Busy{Cause: egress.Scrub(err)}
	case len(body) > maxPageBytes:
		return fmt.Errorf("a page is past the limit of %d MiB", maxPageBytes>>20)
	case json.Unmarshal(body, reply) != nil:
		return errNotAList
	}
	return nil
}

var errNotAList = errors.New("its answer is not a list of servers; check that its address is the API's base URL")

// redirect keeps the source's keys from following it to another origin.
func (a api) redirect(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		for name := range a.headers {
			next.Header.Del(name)
		}
	}
	if len(via) >= 10 {
		return errors.New("too many redirects")
	}
	return nil
}

// retryAt reads a Retry-After header, which holds seconds or a date.
func (a api) retryAt(header string) time.Time {
	if seconds, err := strconv.ParseFloat(header, 64); err == nil && seconds >= 0 {
		return a.now().Add(time.Duration(min(seconds, math.MaxInt32) * float64(time.Second)))
	}
	at, _ := http.ParseTime(header) // zero leaves the pause to the caller
	return at
}

// readRows makes a page of rows that are each decoded alone, so that a bad one
// costs only itself. convert returns false for a row that changes nothing.
func readRows[Row any](rows []json.RawMessage, next string, convert func(Row) (catalog.Change, bool)) (catalog.Page, error) {
	if rows == nil {
		return catalog.Page{}, errNotAList
	}
	if len(next) > maxCursorBytes {
		return catalog.Page{}, fmt.Errorf("a cursor is past the limit of %d bytes", maxCursorBytes)
	}
	page := catalog.Page{Next: next}
	for _, raw := range rows {
		var row Row
		if len(raw) > maxRowBytes || json.Unmarshal(raw, &row) != nil {
			page.Malformed++
		} else if change, counts := convert(row); !wellFormed(change.Entry) {
			page.Malformed++
		} else if counts {
			page.Changes = append(page.Changes, change)
		}
	}
	return page, nil
}

var validName = text.LazyRegexp(`^[A-Za-z0-9][\w.-]*(/[\w@][\w.~+-]*){1,2}$`)

func wellFormed(e catalog.Entry) bool {
	return len(e.Name) <= 250 && validName().MatchString(e.Name) && len(e.Version) <= maxVersion &&
		len(e.Remotes) <= maxWays && len(e.Packages) <= maxWays
}

// webURL returns a link that is safe to show, or "". Git's own ways of writing
// a repository's address become https.
func webURL(text string) string {
	text = strings.TrimPrefix(strings.TrimSpace(text), "git+")
	if rest, ok := strings.CutPrefix(text, "git@"); ok {
		text = "ssh://" + strings.Replace(rest, ":", "/", 1)
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return ""
	}
	u.User = nil
	switch u.Scheme {
	case "git", "ssh":
		u.Scheme = "https"
	case "http", "https":
	default:
		return ""
	}
	return u.String()
}

// count turns a source's estimate into a popularity.
func count(estimate float64) int { return int(min(max(estimate, 0), math.MaxInt32)) }
