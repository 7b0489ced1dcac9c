package price

import (
	_ "embed"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// tableText has a line for its source, and then one for each provider, followed
// by one for each of its models. Its licence is in table.LICENSE.
//
//go:embed table.jsonl
var tableText string

type priceTable struct {
	source    string
	providers []*provider
	// found remembers lookups, as a provider may have a thousand models to try.
	found *lru.Cache[[2]string, *model]
}

type provider struct {
	ID string `json:"provider"`
	// Names matches its other names, and Makes the models that are its own.
	Names *clause `json:"names"`
	Makes *clause `json:"makes"`
	// Resells lists the providers whose models it offers at their prices.
	Resells []string `json:"resells"`

	// models decodes them when first asked, so that a cold start pays for one provider.
	models func() []*model
}

type model struct {
	ID    string `json:"model"`
	Match clause `json:"match"`
	// Tariffs has the first prices, and then those that replace them at certain times.
	Tariffs  []tariff `json:"tariffs"`
	provider string
}

var pinned = sync.OnceValue(func() *priceTable {
	const providerLine = `{"provider":`
	sections := strings.Split(tableText, "\n"+providerLine)
	t := &priceTable{source: decodeLine[struct{ Source string }](sections[0]).Source}
	t.found, _ = lru.New[[2]string, *model](1024) // fails only for a size below 1
	for _, section := range sections[1:] {
		head, lines, _ := strings.Cut(section, "\n")
		p := decodeLine[provider](providerLine + head)
		p.models = sync.OnceValue(func() (models []*model) {
			for line := range strings.Lines(lines) {
				m := decodeLine[model](line)
				m.provider = p.ID
				models = append(models, m)
			}
			return models
		})
		t.providers = append(t.providers, p)
	}
	return t
})

// decodeLine panics on a line that is not valid, which a test rules out.
func decodeLine[T any](line string) *T {
	value := new(T)
	if err := json.Unmarshal([]byte(line), value); err != nil {
		panic("price table: " + err.Error())
	}
	return value
}

// selfHosted are the servers on which a model costs nothing like its maker's price.
var selfHosted = []string{"ollama", "vllm", "lmstudio", "llamacpp", "llama.cpp"}

// find takes names in lower case, and returns nil for an unknown model.
func (t *priceTable) find(name, servedBy string) *model {
	key := [2]string{name, servedBy}
	m, cached := t.found.Get(key)
	if !cached {
		m = t.search(name, servedBy)
		t.found.Add(key, m)
	}
	return m
}

// search tries the provider that was named, and then what the model's name suggests,
// as senders often name the API that they speak and not who answers it.
func (t *priceTable) search(name, servedBy string) *model {
	name, _, _ = strings.Cut(name, "[") // Claude Code's mark of a long context
	prefix, bare := "", ""
	if i := strings.IndexAny(name, "/:"); i >= 0 {
		prefix, bare = name[:i], name[i+1:]
	}
	if slices.ContainsFunc(selfHosted, func(server string) bool { return strings.Contains(servedBy+" "+prefix, server) }) {
		return nil
	}
	type attempt struct {
		provider *provider
		name     string
	}
	attempts := []attempt{{t.named(servedBy), name}, {t.maker(name), name}, {t.named(prefix), bare}}
	if strings.Contains(name, "/") {
		attempts = append(attempts, attempt{t.named("openrouter"), name}, attempt{t.maker(bare), bare})
	} else if bedrockID().MatchString(name) {
		attempts = append(attempts, attempt{t.named("aws"), name})
	}
	for _, a := range attempts {
		if m := t.offeredBy(a.provider, a.name); m != nil {
			return m
		}
	}
	return nil
}

var (
	bedrockID   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([a-z]+\.){1,2}[a-z]`) })
	compactDate = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`-(20\d\d)([01]\d)([0-3]\d)\b`) })
)

func (t *priceTable) first(fits func(*provider) bool) *provider {
	if i := slices.IndexFunc(t.providers, fits); i >= 0 {
		return t.providers[i]
	}
	return nil
}

func (t *priceTable) named(name string) *provider {
	if p := t.first(func(p *provider) bool { return p.ID == name }); p != nil {
		return p
	}
	return t.first(func(p *provider) bool { return p.Names.matches(name) })
}

func (t *priceTable) maker(name string) *provider {
	return t.first(func(p *provider) bool { return p.Makes.matches(name) })
}

func (t *priceTable) offeredBy(p *provider, name string) *model {
	if p == nil {
		return nil
	}
	for _, spelling := range []string{name, compactDate().ReplaceAllString(name, "-$1-$2-$3")} {
		for _, id := range append([]string{p.ID}, p.Resells...) {
			for _, m := range t.named(id).models() {
				if m.Match.matches(spelling) {
					return m
				}
			}
		}
	}
	return nil
}

// clause is a test of a name. One of its fields is set.
type clause struct {
	Equals     string         `json:"equals"`
	StartsWith string         `json:"starts_with"`
	EndsWith   string         `json:"ends_with"`
	Contains   string         `json:"contains"`
	Regex      *regexp.Regexp `json:"regex"`
	Any        []*clause      `json:"any"`
	All        []*clause      `json:"all"`
	Not        *clause        `json:"not"`
}

func (c *clause) matches(name string) bool {
	switch {
	case c == nil:
		return false
	case c.Equals != "":
		return name == c.Equals
	case c.StartsWith != "":
		return strings.HasPrefix(name, c.StartsWith)
	case c.EndsWith != "":
		return strings.HasSuffix(name, c.EndsWith)
	case c.Contains != "":
		return strings.Contains(name, c.Contains)
	case c.Regex != nil:
		return c.Regex.MatchString(name)
	case c.Not != nil:
		return !c.Not.matches(name)
	case c.All != nil:
		return !slices.ContainsFunc(c.All, func(each *clause) bool { return !each.matches(name) })
	}
	return slices.ContainsFunc(c.Any, func(each *clause) bool { return each.matches(name) })
}

// tariff is a model's prices for a time. One with no rates is free.
type tariff struct {
	Since time.Time `json:"since"`
	// Daily is the seconds after midnight, in UTC, at which it starts and ends each day.
	Daily *[2]int64 `json:"daily"`

	Input      rate `json:"input"`
	Output     rate `json:"output"`
	CacheRead  rate `json:"cache_read"`
	CacheWrite rate `json:"cache_write"`
	Requests   rate `json:"requests"` // for a thousand
	// OtherUnits is set if the model is charged only by something else, such as minutes of audio.
	OtherUnits bool `json:"other_units"`
}

func (t tariff) holds(at time.Time) bool {
	if t.Daily == nil {
		return !at.Before(t.Since)
	}
	second, from, to := at.Unix()%(24*3600), t.Daily[0], t.Daily[1]
	if to < from {
		return second >= from || second < to
	}
	return second >= from && second < to
}

// rate is tiers, from the lowest. A call whose input is above a tier's start pays that tier for all its tokens.
type rate []struct {
	Above int64   `json:"above"`
	USD   float64 `json:"usd"`
}

func (r rate) forInput(tokens int64, otherwise float64) float64 {
	for i, tier := range slices.Backward(r) {
		if tokens > tier.Above || i == 0 {
			return tier.USD
		}
	}
	return otherwise
}

func (m *model) quote(at time.Time, input int64) (quote Quote, known bool) {
	t := m.Tariffs[0]
	for _, later := range m.Tariffs[1:] {
		if later.holds(at) {
			t = later
		}
	}
	plain := t.Input.forInput(input, 0)
	return Quote{
		Model: m.ID, Provider: m.provider, Input: plain, Output: t.Output.forInput(input, 0),
		CacheRead: t.CacheRead.forInput(input, plain), CacheWrite: t.CacheWrite.forInput(input, plain),
		PerCall: t.Requests.forInput(input, 0) / 1000,
	}, !t.OtherUnits
}
