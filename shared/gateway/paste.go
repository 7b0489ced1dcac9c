package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/gateway/policy"
)

// Imported is the outcome of pasting a client's settings.
type Imported struct {
	Needs   []string                 `json:"needs" doc:"Variables that have no value yet. While there are any, nothing is added."`
	Added   []Server                 `json:"added"`
	Skipped []Skipped                `json:"skipped"`
	Filters map[string]policy.Filter `json:"filters,omitempty" doc:"By added server: the tools that the settings turn on or off or ask about, which are now in its filter."`
}

// Skipped is a pasted server that was not added.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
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
			if !in.filter.Empty() {
				out.Filters[in.Name] = in.filter
			}
		}
	}

	if err := s.readAll(ctx, by.Workspace, names); err != nil {
		return Imported{}, err
	}
	all, err := s.Servers(ctx, by)
	out.Added = slices.DeleteFunc(all, func(srv Server) bool { return !slices.Contains(names, srv.Name) })
	return out, err
}

func parsePaste(pasted string, values map[string]string) ([]NewServer, Imported, error) {
	out := Imported{Needs: []string{}, Added: []Server{}, Skipped: []Skipped{}, Filters: map[string]policy.Filter{}}
	settings, err := readClientSettings(pasted)
	if err != nil {
		return nil, out, err
	}
	var servers []NewServer
	for _, entry := range settings.entries {
		in, err := entry.server(settings.switches)
		if err == nil {
			servers, err = withServer(servers, in)
		}
		if skipped := entry.skipped(err); err != nil && !slices.Contains(out.Skipped, skipped) {
			out.Skipped = append(out.Skipped, skipped)
		}
	}
	if len(servers) > MaxServers {
		return nil, out, fault.TooLarge("settings", "settings names %d servers; the limit is %d", len(servers), MaxServers)
	}
	fill := filler{values: values, missing: map[string]bool{}}
	for i, in := range servers {
		servers[i].URL = fill.address(in.URL)
		servers[i].ClientID, servers[i].ClientSecret = fill.header(in.ClientID), fill.header(in.ClientSecret)
		for header, value := range in.Headers {
			in.Headers[header] = fill.header(value)
		}
	}
	out.Needs = append(out.Needs, slices.Sorted(maps.Keys(fill.missing))...)
	return servers, out, nil
}

// withServer adds a server, unless the settings have named it already, as for another project.
func withServer(servers []NewServer, in NewServer) ([]NewServer, error) {
	at := slices.IndexFunc(servers, func(other NewServer) bool { return strings.EqualFold(other.Name, in.Name) })
	if at < 0 {
		return append(servers, in), nil
	}
	first := &servers[at]
	if first.URL != in.URL || first.SignInSettings != in.SignInSettings || !maps.Equal(first.Headers, in.Headers) || !slices.Equal(first.filter.Allow, in.filter.Allow) {
		return servers, errors.New("the settings have a different server of that name; rename one")
	}
	first.Disabled = first.Disabled || in.Disabled
	merged, err := first.filter.Narrowed(in.filter).Clean()
	if err != nil {
		first.Disabled = true // as not all that is off fits in its filter
		return servers, err
	}
	first.filter = merged
	return servers, nil
}

func (e pastedEntry) skipped(why error) Skipped {
	skipped := Skipped{Name: text.Chars(e.name, maxShownNameChars), Reason: fmt.Sprint(why)}
	if e.place != "" {
		skipped.Reason += fmt.Sprintf(" (under %s)", text.Chars(e.place, maxShownNameChars))
	}
	return skipped
}

// server reads an entry, with its variables still in it. Its error says why the
// entry is left out, and quotes no value.
func (e pastedEntry) server(around switches) (in NewServer, err error) {
	members, isObject := e.value.(map[string]any)
	if !isObject {
		return in, errors.New("it is not an object")
	}
	entry := settingsObject(members)
	addresses := slices.DeleteFunc(entry.members(addressKeys...), func(address any) bool { return address == "" })
	switch {
	case len(addresses) == 0 && len(entry.members("command")) > 0:
		return in, errors.New("it is a stdio server, which runs on the user's machine: put it in the settings of perch connect")
	case len(addresses) == 0:
		return in, errors.New("it has no url")
	}
	address, isText := addresses[0].(string)
	if !isText {
		return in, errors.New("url must be text")
	}
	in = NewServer{Name: ServerName(e.name), URL: address, SignInSettings: entry.oauthClient()}
	if in.Headers, err = entry.headers(); err != nil {
		return in, err
	}
	if in.Disabled, err = entry.turnedOff(); err != nil {
		return in, err
	}
	if in.filter, err = entry.toolFilter(); err != nil {
		return in, err
	}
	around.apply(e.name, &in)
	in.filter, err = in.filter.Clean()
	return in, err
}

func (o settingsObject) headers() (map[string]string, error) {
	headers := map[string]string{}
	for _, member := range append(o.members("headers", "httpheaders"), o.object("requestinit").members("headers")...) {
		given, isObject := member.(map[string]any)
		if !isObject {
			return nil, errors.New("headers must be an object")
		}
		for name, value := range given {
			switch value.(type) {
			case string, json.Number, bool:
				headers[name] = plainSpaces(fmt.Sprint(value))
			case nil:
			default:
				return nil, errors.New("each header's value must be text")
			}
		}
	}
	return headers, nil
}

// oauthClient reads the client and the scopes that most clients keep under oauth, and Cursor under auth.
func (o settingsObject) oauthClient() SignInSettings {
	oauth := o.object("oauth")
	if oauth == nil {
		oauth = o.object("auth")
	}
	words := func(keys ...string) string {
		var found []string
		for _, member := range oauth.members(keys...) {
			list, isList := member.([]any)
			if !isList {
				list = []any{member}
			}
			for _, word := range list {
				found = append(found, fmt.Sprint(word))
			}
		}
		return strings.Join(found, " ")
	}
	return SignInSettings{ClientID: words("clientid"), ClientSecret: words("clientsecret"), Scopes: words("scopes", "scope")}
}
