package gateway

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"perch/shared/gateway/policy"
)

// switches are the settings outside a server's own entry that turn it, or some
// of its tools, off. What is off in any part of a file comes in off.
type switches struct {
	serversOff []string
	// serversOn, for each list that there is, has the only servers that are on.
	serversOn [][]string
	// toolsOff are names or patterns that begin with a server's name.
	toolsOff []string
	// toolsOffAnywhere are tools' own names.
	toolsOffAnywhere []string
	// toolsAsked are, like toolsOff, those that the client asks its person about.
	toolsAsked []string
}

// maxSwitches bounds the work of applying each to every server.
const maxSwitches = 10_000

func (s *switches) count() int {
	return len(s.serversOff) + len(slices.Concat(s.serversOn...)) + len(s.toolsOff) + len(s.toolsOffAnywhere) + len(s.toolsAsked)
}

// read takes the switches among an object's own members.
func (s *switches) read(o settingsObject) {
	mcp, tools := o.object("mcp"), o.object("tools")
	s.serversOff = append(s.serversOff, listedNames(o.members("disabledmcpservers", "disabledmcpjsonservers", "excludemcpservers"), mcp.members("excluded"))...)
	for _, list := range slices.Concat(o.members("allowmcpservers"), mcp.members("allowed")) {
		if names := listedNames([]any{list}); len(names) > 0 {
			s.serversOn = append(s.serversOn, names)
		}
	}

	s.toolsOff = append(s.toolsOff, serverToolNames(o.object("permissions").members("deny"), o.members("disallowedtools"))...)
	for _, name := range listedNames(o.members("excludetools"), tools.members("exclude")) {
		s.toolsOff = append(s.toolsOff, strings.TrimLeft(strings.TrimPrefix(name, "mcp_"), "_"))
		if !strings.ContainsAny(name, "( ") && !strings.Contains(name, "__") { // and so no shell command
			s.toolsOffAnywhere = append(s.toolsOffAnywhere, name)
		}
	}
	s.toolsOff = append(s.toolsOff, namesSetTo(tools, false)...)
	s.toolsOff = append(s.toolsOff, namesSetTo(o.object("permission"), "deny")...)
	s.toolsAsked = append(s.toolsAsked, serverToolNames(o.object("permissions").members("ask"))...)
	s.toolsAsked = append(s.toolsAsked, namesSetTo(o.object("permission"), "ask")...)
}

// serverToolNames returns the listed names that are of MCP servers, less the client's prefix.
func serverToolNames(members ...[]any) (names []string) {
	for _, name := range listedNames(members...) {
		if rest, ofServer := strings.CutPrefix(name, "mcp__"); ofServer {
			names = append(names, rest)
		}
	}
	return names
}

// listedNames returns the texts in members that are lists.
func listedNames(members ...[]any) (names []string) {
	for _, member := range slices.Concat(members...) {
		list, _ := member.([]any)
		for _, value := range list {
			if name, ok := value.(string); ok {
				names = append(names, name)
			}
		}
	}
	return names
}

func namesSetTo[T comparable](o settingsObject, off T) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(o)) {
		if value, ok := o[name].(T); ok && value == off {
			names = append(names, name)
		}
	}
	return names
}

// apply turns off, or holds, what the switches say of the server that its client knows by this name.
func (s *switches) apply(name string, in *NewServer) {
	omits := func(on []string) bool { return !slices.Contains(on, name) }
	if slices.Contains(s.serversOff, name) || slices.Contains(s.toolsOff, name) || slices.ContainsFunc(s.serversOn, omits) {
		in.Disabled = true
	}
	in.filter.Deny = slices.Concat(in.filter.Deny, s.toolsOffAnywhere, toolPatternsOf(name, s.toolsOff))
	in.filter.Ask = toolPatternsOf(name, s.toolsAsked)
	if slices.Contains(s.toolsAsked, name) {
		in.filter.Ask = []string{"*"}
	}
}

// toolPatternsOf returns what patterns that begin with a server's name say of this server's tools.
func toolPatternsOf(name string, patterns []string) (tools []string) {
	for _, pattern := range patterns {
		head, tail, wild := strings.Cut(pattern, "*")
		if tool, ok := strings.CutPrefix(pattern, name+"_"); ok {
			tools = append(tools, strings.TrimPrefix(tool, "_"))
		} else if wild && strings.HasPrefix(name, head) {
			tools = append(tools, "*"+strings.TrimLeft(tail, "_"))
		}
	}
	return tools
}

// turnedOff reads the switch in a server's own entry.
func (o settingsObject) turnedOff() (off bool, _ error) {
	for _, key := range []string{"disabled", "enabled", "isactive"} {
		for _, value := range o.members(key) {
			set, err := strconv.ParseBool(strings.TrimSpace(fmt.Sprint(value)))
			if err != nil {
				return false, fmt.Errorf("%s must be true or false", key)
			}
			off = off || set == (key == "disabled")
		}
	}
	return off, nil
}

// toolFilter reads the lists of tools in a server's own entry.
func (o settingsObject) toolFilter() (f policy.Filter, _ error) {
	tools := o.object("tools")
	f.Deny = namesSetTo(tools, false)
	for _, list := range slices.Concat(o.members("disabledtools", "excludetools", "excludedtools", "blockedtools"), tools.members("exclude")) {
		names, err := toolNames(list)
		if err != nil {
			return f, err
		}
		f.Deny = append(f.Deny, names...)
	}
	onlyLists := slices.Concat(o.members("enabledtools", "includetools", "includedtools", "allowedtools"), tools.members("include"))
	if tools == nil {
		onlyLists = append(onlyLists, o.members("tools")...)
	}
	for _, list := range onlyLists {
		names, err := toolNames(list)
		switch {
		case err != nil:
			return f, err
		case len(names) == 0: // which in a client turns all off, and in a filter would allow all
			f.Deny = append(f.Deny, "*")
		case slices.Contains(names, "*"):
		case len(f.Allow) > 0:
			return f, errors.New("it has two lists of the tools that are on; keep one")
		default:
			f.Allow = names
		}
	}
	return f, nil
}

var errToolList = errors.New("a list of its tools must hold names, in which only * is special")

// toolNames reads a list, or names that commas separate.
func toolNames(list any) (names []string, _ error) {
	switch list := list.(type) {
	case string:
		names = strings.Split(list, ",")
	case []any:
		names = listedNames([]any{list})
		if len(names) < len(list) {
			return nil, errToolList
		}
	default:
		return nil, errToolList
	}
	for i, name := range names {
		if strings.ContainsAny(name, "?[(") {
			return nil, errToolList
		}
		names[i] = strings.TrimSpace(name)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), nil
}
