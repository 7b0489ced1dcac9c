package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"perch/shared/access"
	"perch/shared/base/fault"
)

const (
	maxPasteBytes = 1 << 20
	// maxPasteBrackets bounds nesting, to which the lenient parser sets no limit.
	maxPasteBrackets = 20_000
)

// variable matches ${NAME}, ${NAME:-default}, ${env:NAME} and ${input:NAME}.
var variable = regexp.MustCompile(`\$\{(?:env:|input:)?([^{}:]+)(?::-([^{}]*))?\}`)

// Imported is the outcome of pasting a client's settings.
type Imported struct {
	Needs   []string  `json:"needs" doc:"Variables that have no value yet. While there are any, nothing is added."`
	Added   []Server  `json:"added"`
	Skipped []Skipped `json:"skipped"`
}

// Skipped is a pasted server that was not added.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// pastedServer is an entry of mcpServers, in the spellings of the common clients.
type pastedServer struct {
	URL       string            `json:"url"`
	ServerURL string            `json:"serverUrl"`
	HTTPURL   string            `json:"httpUrl"`
	Headers   map[string]string `json:"headers"`
	Command   json.RawMessage   `json:"command"`
	Disabled  bool              `json:"disabled"`
}

// Import adds the remote servers in a client's mcpServers JSON. values fills
// the variables in it.
func (s *Service) Import(ctx context.Context, by access.Principal, settings string, values map[string]string) (Imported, error) {
	servers, out, err := parsePaste(settings, values)
	if err != nil || len(out.Needs) > 0 {
		return out, err
	}
	var names []string
	for _, in := range servers {
		if sameOrigin(in.URL, s.PublicURL) {
			out.Skipped = append(out.Skipped, Skipped{in.Name, "it is this Perch itself"})
			continue
		}
		err := s.create(ctx, by, in)
		if refusal, ok := fault.As(err); ok && refusal.Kind != fault.KindUnavailable {
			out.Skipped = append(out.Skipped, Skipped{in.Name, refusal.Message})
		} else if err != nil {
			return Imported{}, err
		} else {
			names = append(names, in.Name)
		}
	}

	// All at once, so that the reply waits for one slow server's time at most.
	var reads errgroup.Group
	for _, name := range names {
		reads.Go(func() error {
			r, _, err := s.loadServer(ctx, by.Workspace, name)
			if err != nil {
				return err
			}
			return s.refresh(ctx, r)
		})
	}
	if err := reads.Wait(); err != nil {
		return Imported{}, err
	}
	s.reindex(ctx, by.Workspace)
	all, err := s.Servers(ctx, by.Workspace)
	out.Added = slices.DeleteFunc(all, func(srv Server) bool { return !slices.Contains(names, srv.Name) })
	return out, err
}

func parsePaste(settings string, values map[string]string) ([]NewServer, Imported, error) {
	out := Imported{Needs: []string{}, Added: []Server{}, Skipped: []Skipped{}}
	entries, err := pastedEntries(settings)
	if err != nil {
		return nil, out, err
	}
	needs := map[string]bool{}
	fill := func(text string) string {
		return variable.ReplaceAllStringFunc(text, func(reference string) string {
			found := variable.FindStringSubmatch(reference)
			value := cmp.Or(strings.TrimSpace(values[found[1]]), found[2])
			if value == "" && !strings.Contains(reference, ":-") {
				needs[found[1]] = true
			}
			return value
		})
	}

	var servers []NewServer
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		var entry pastedServer
		err := json.Unmarshal(entries[name], &entry)
		address := cmp.Or(entry.URL, entry.ServerURL, entry.HTTPURL)
		switch mismatch, _ := errors.AsType[*json.UnmarshalTypeError](err); {
		case mismatch != nil:
			out.Skipped = append(out.Skipped, Skipped{name, cmp.Or(mismatch.Field, "the entry") + " cannot be of type " + mismatch.Value})
		case address == "" && entry.Command != nil:
			out.Skipped = append(out.Skipped, Skipped{name, "it is a stdio server, which runs on the user's machine: put it in the settings of perch connect"})
		case address == "":
			out.Skipped = append(out.Skipped, Skipped{name, "it has no url"})
		default:
			for header, value := range entry.Headers {
				entry.Headers[header] = fill(value)
			}
			servers = append(servers, NewServer{Name: ServerName(name), URL: fill(address), Headers: entry.Headers, Disabled: entry.Disabled})
		}
	}
	out.Needs = append(out.Needs, slices.Sorted(maps.Keys(needs))...)
	return servers, out, nil
}

// pastedEntries finds the servers in a whole settings file, or in the part of
// one that a README shows. Comments and trailing commas are allowed.
func pastedEntries(settings string) (map[string]json.RawMessage, error) {
	if err := fault.MaxBytes("settings", settings, maxPasteBytes); err != nil {
		return nil, err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), settings)
	if err != nil || strings.TrimSpace(text) == "" {
		return nil, fault.Invalid("settings", "settings is empty; paste a client's mcpServers JSON")
	}
	if strings.Count(text, "{")+strings.Count(text, "[") > maxPasteBrackets {
		return nil, fault.TooLarge("settings", "settings has more than %d objects and lists; paste only its mcpServers part", maxPasteBrackets)
	}
	if strings.HasPrefix(strings.TrimSpace(text), `"`) {
		text = "{" + text + "\n}"
	}
	plain, err := hujson.Standardize([]byte(text + "\n"))
	if err != nil {
		// Only the place is quoted: what stands there may be a secret.
		return nil, fault.Invalid("settings", "settings is not valid JSON: see %s", cmp.Or(place.FindString(err.Error()), "its end"))
	}

	var entries map[string]json.RawMessage
	if json.Unmarshal(plain, &entries) != nil {
		return nil, fault.Invalid("settings", `settings must be a JSON object, such as {"mcpServers": {…}}`)
	}
	for _, wrapper := range []string{"mcp", "mcpServers", "servers"} {
		for name, value := range entries {
			var inner map[string]json.RawMessage
			if strings.EqualFold(name, wrapper) && json.Unmarshal(value, &inner) == nil && !isServer(inner) {
				entries = inner
			}
		}
	}
	switch {
	case len(entries) == 0:
		return nil, fault.Invalid("settings", "settings names no servers")
	case len(entries) > MaxServers:
		return nil, fault.TooLarge("settings", "settings names %d servers; the limit is %d", len(entries), MaxServers)
	case isServer(entries):
		return nil, fault.Invalid("settings", `settings is one server without its name; paste {"NAME": {…}}`)
	}
	return entries, nil
}

var place = regexp.MustCompile(`line \d+, column \d+`)

func isServer(members map[string]json.RawMessage) bool {
	return strings.HasPrefix(string(members["url"]), `"`) || strings.HasPrefix(string(members["command"]), `"`)
}
