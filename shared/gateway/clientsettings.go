package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"perch/shared/base/text"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"perch/shared/base/fault"
)

const (
	maxPasteBytes = 1 << 20
	// maxPasteBrackets bounds nesting, to which the lenient parser sets no limit.
	maxPasteBrackets = 20_000
)

// settingsObject is an object in a client's settings. Each client has its own
// shape and spelling, so members are looked up without case, _ or -.
type settingsObject map[string]any

var keyPunctuation = strings.NewReplacer("_", "", "-", "")

// plainKey also drops a namespace, as in amp.mcpServers.
func plainKey(key string) string {
	return strings.ToLower(keyPunctuation.Replace(key[strings.LastIndex(key, ".")+1:]))
}

// members returns the values under any of these plain keys, in the order of keys, less nulls.
func (o settingsObject) members(keys ...string) (values []any) {
	var names []string
	for name, value := range o {
		if value != nil && slices.Contains(keys, plainKey(name)) {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(slices.Index(keys, plainKey(a)), slices.Index(keys, plainKey(b))), cmp.Compare(a, b))
	})
	for _, name := range names {
		values = append(values, o[name])
	}
	return values
}

// object returns the first member under a plain key that is an object, or nil.
func (o settingsObject) object(key string) settingsObject {
	for _, value := range o.members(key) {
		if inner, ok := value.(map[string]any); ok {
			return inner
		}
	}
	return nil
}

var addressKeys = []string{"httpurl", "url", "serverurl", "baseurl"}

// isServer tells a server's entry from an object that holds servers.
func (o settingsObject) isServer() bool {
	return slices.ContainsFunc(o.members(append([]string{"command"}, addressKeys...)...), func(value any) bool {
		_, nested := value.(map[string]any)
		return !nested
	})
}

// pastedEntry is one server in a client's settings.
type pastedEntry struct {
	name string
	// place says where it stands, if not at the top: under which project, say.
	place string
	value any
}

// clientSettings is what Perch takes from a client's settings.
type clientSettings struct {
	entries  []pastedEntry
	switches switches
}

// readClientSettings finds the servers in a whole settings file, wherever they
// stand, or in the part of one that a README shows.
func readClientSettings(text string) (clientSettings, error) {
	top, err := decodeSettings(text)
	if err != nil {
		return clientSettings{}, err
	}
	var found clientSettings
	if !found.search(top, "") {
		if top.isServer() {
			return found, fault.Invalid("settings", `settings is one server without its name; paste {"NAME": {…}}`)
		}
		found.add(top, "")
	}
	switch {
	case len(found.entries) == 0:
		return found, fault.Invalid("settings", "settings names no servers")
	case len(found.entries) > maxPastedEntries:
		return found, fault.TooLarge("settings", "settings has %d entries; the limit is %d", len(found.entries), maxPastedEntries)
	case found.switches.count() > maxSwitches:
		return found, fault.TooLarge("settings", "settings turns more than %d servers and tools on or off", maxSwitches)
	}
	return found, nil
}

// maxPastedEntries is above MaxServers, as many projects may name the same servers.
const maxPastedEntries = 5 * MaxServers

// serverHolders are the plain keys under which clients keep their servers.
var serverHolders = []string{"mcpservers", "servers", "contextservers", "mcp"}

// search collects servers and switches from an object and all within it, the
// outermost first. It reports whether it met a place for servers, even an empty one.
func (c *clientSettings) search(o settingsObject, place string) (met bool) {
	c.switches.read(o)
	var others []string
	for _, key := range slices.Sorted(maps.Keys(o)) {
		inner, isObject := o[key].(map[string]any)
		switch {
		case !isObject:
		case settingsObject(inner).isServer() && settingsObject(inner).object("mcpservers") == nil:
		case !slices.Contains(serverHolders, plainKey(key)):
			others = append(others, key)
		case plainKey(key) != "mcp":
			met = true
			c.add(inner, place)
		default: // which has servers in OpenCode, and settings about them in other clients
			met = true
			c.search(inner, place)
			servers := settingsObject(maps.Clone(inner))
			maps.DeleteFunc(servers, func(_ string, value any) bool {
				entry, _ := value.(map[string]any)
				return !settingsObject(entry).isServer()
			})
			c.add(servers, place)
		}
	}
	for _, key := range others {
		met = c.search(o[key].(map[string]any), key) || met
	}
	return met
}

func (c *clientSettings) add(servers settingsObject, place string) {
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		c.entries = append(c.entries, pastedEntry{name: name, place: place, value: servers[name]})
	}
}

// decodeSettings allows comments, trailing commas, a README's code fence, and members
// without the braces around them.
func decodeSettings(settings string) (settingsObject, error) {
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
	text = codeFence().ReplaceAllString(text, "")
	if strings.HasPrefix(strings.TrimSpace(text), `"`) {
		text = "{" + text + "\n}"
	}
	plain, err := hujson.Standardize([]byte(text + "\n"))
	if err != nil {
		// Only the place is quoted: what stands there may be a secret.
		return nil, fault.Invalid("settings", "settings is not valid JSON: see %s", cmp.Or(lineAndColumn().FindString(err.Error()), "its end"))
	}
	var top settingsObject
	decoder := json.NewDecoder(bytes.NewReader(plain))
	decoder.UseNumber()
	if decoder.Decode(&top) != nil {
		return nil, fault.Invalid("settings", `settings must be a JSON object, such as {"mcpServers": {…}}`)
	}
	return top, nil
}

var (
	lineAndColumn = text.LazyRegexp(`line \d+, column \d+`)
	codeFence     = text.LazyRegexp("(?m)^ *```\\w*")
)
