package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/gateway/policy"
	"perch/shared/gateway/upstream"
	"perch/shared/mcp"
	"perch/shared/store/kind"
	"perch/shared/store/table"
)

// RecordKinds is what this package stores. One query reads all that a listing
// needs to know is current, and one get all that a call needs. The lists never
// change under their digest, so each instance reads them once.
var RecordKinds = kind.Declare("gateway", kind.List{
	{Name: serverKind, PK: "{ws}#MCP", SK: serverPrefix + "{name}", Secret: true, NameSecrets: nameServerSecrets, Queue: Queue},
	{Name: "gateway policy", PK: "{ws}#MCP", SK: "policy"},
	{Name: "gateway instructions", PK: "{ws}#MCP", SK: "instructions"},
	{Name: "server lists", PK: "{ws}#MCP#lists", SK: "{name}#{digest}#{part}", Retention: kind.Temporary},
	{Name: "personal lists", PK: "{ws}#MCP#personal", SK: "{name}#{holder}", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "personal list part", PK: "{ws}#MCP#personal#parts", SK: "{name}#{holder}#{digest}#{part}", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "vetted entries", PK: "{ws}#MCP#vetted", SK: "{name}"},
	{Name: "unfinished approved call", PK: "{ws}#MCP#unfinished", SK: "{hash}", Backup: kind.HostOnly, Retention: kind.Temporary},
	{Name: "server usage", PK: "{ws}#MCP#usage", SK: "{name}", Retention: kind.Temporary},
})

const (
	serverKind   = "server"
	serverPrefix = "server#"
	partBytes    = 350 << 10
)

func configPartition(workspace string) string { return workspace + "#MCP" }

func serverKey(workspace, name string) table.Key {
	return table.Key{PK: configPartition(workspace), SK: serverPrefix + table.Hash(name)}
}

func policyKey(workspace string) table.Key {
	return table.Key{PK: configPartition(workspace), SK: "policy"}
}

func instructionsKey(workspace string) table.Key {
	return table.Key{PK: configPartition(workspace), SK: "instructions"}
}

func usageKey(workspace, name string) table.Key {
	return table.Key{PK: workspace + "#MCP#usage", SK: table.Hash(name)}
}

// record is a server as it is stored.
type record struct {
	Workspace    string         `json:"workspace"`
	Name         string         `json:"name"`
	Endpoint     storedEndpoint `json:"endpoint"`
	Instructions string         `json:"instructions,omitempty"`
	Hold         bool           `json:"hold,omitempty"`
	Disabled     bool           `json:"disabled,omitempty"`
	CreatedAt    time.Time      `json:"created_at"`
	// CatalogName is the catalog entry that it was added from, if any.
	CatalogName string `json:"catalog_name,omitempty"`
	// ListedAs are the other names in the catalog that filters have known it by.
	ListedAs []string `json:"listed_as,omitempty"`
	// EndpointVersion counts the changes to Endpoint, and an admin's to SignIn.
	EndpointVersion int          `json:"endpoint_version,omitempty"`
	SignIn          storedSignIn `json:"sign_in,omitzero"`

	listState
	// listedTo is set if listState is one holder's. Such a record is never stored.
	listedTo string
}

// listState says what a server has listed.
type listState struct {
	// Latest is what the server listed last, and Approved what an admin saw last.
	Latest   storedCopy `json:"latest,omitzero"`
	Approved storedCopy `json:"approved,omitzero"`
	// Revision rises whenever what agents are offered changes.
	Revision int64     `json:"revision,omitempty"`
	ListedAt time.Time `json:"listed_at,omitzero"`
	// Checked is how the last attempt to read the lists went.
	Checked contact `json:"checked,omitzero"`
}

// storedCopy names one version of a server's lists.
type storedCopy struct {
	Digest string `json:"digest"`
	Parts  int    `json:"parts"`
}

// served names the copies from which agents' view is made.
func (r record) served() [2]storedCopy {
	if r.Hold {
		return [2]storedCopy{r.Latest, r.Approved}
	}
	return [2]storedCopy{r.Latest, r.Latest}
}

// revise raises the revision if agents are offered other lists than before.
func (r *record) revise(before record, now time.Time) {
	if r.served() != before.served() {
		r.Revision = max(before.Revision+1, now.UnixMicro())
	}
}

// sameEndpoint reports whether two readings of a server have the same URL and headers.
func (r record) sameEndpoint(other record) bool {
	return r.EndpointVersion == other.EndpointVersion && r.CreatedAt.Equal(other.CreatedAt) && r.Endpoint.ClearURL == other.Endpoint.ClearURL
}

func (r record) put(it table.Item) table.Op {
	it.Due = table.Due{}
	if !r.Disabled {
		it.Due = table.Due{Queue: Queue, At: r.dueAt()}
	}
	return table.Put(it.With(r))
}

func (r record) partKeys(c storedCopy) []table.Key {
	start := table.Key{PK: r.Workspace + "#MCP#lists", SK: table.Hash(r.Name)}
	if r.listedTo != "" {
		start = personalKey(r.Workspace, r.Name, r.listedTo)
		start.PK += "#parts"
	}
	keys := make([]table.Key, c.Parts)
	for i := range keys {
		keys[i] = table.Key{PK: start.PK, SK: start.SK + "#" + c.Digest + "#" + strconv.Itoa(i)}
	}
	return keys
}

// storeCopy returns the name of lists, and the writes that it still needs.
func (s *Service) storeCopy(ctx context.Context, r record, lists upstream.Lists) (storedCopy, []table.Op) {
	parts := slices.Collect(slices.Chunk(table.Encode(lists), partBytes))
	c := storedCopy{Digest: table.Hash(string(mcp.Encode(lists))), Parts: len(parts)}
	for _, have := range []storedCopy{r.Latest, r.Approved} {
		if have.Digest != c.Digest {
			continue
		}
		if _, err := s.loadCopy(ctx, r, have); err == nil {
			return have, nil
		}
	}
	ops := make([]table.Op, len(parts))
	for i, key := range r.partKeys(c) {
		ops[i] = table.Overwrite(table.Item{Key: key, Data: parts[i]})
	}
	return c, ops
}

// dropCopies removes the copies that r names and next does not.
func (r record) dropCopies(next record) (ops []table.Op) {
	for _, c := range slices.Compact([]storedCopy{r.Latest, r.Approved}) {
		if c != next.Latest && c != next.Approved {
			for _, key := range r.partKeys(c) {
				ops = append(ops, table.Remove(key))
			}
		}
	}
	return ops
}

// loadCopy returns table.ErrConflict if the copy was replaced since r was read.
func (s *Service) loadCopy(ctx context.Context, r record, c storedCopy) (upstream.Lists, error) {
	if c.Parts == 0 {
		return upstream.Lists{}, nil
	}
	parts, err := s.Table.Get(ctx, r.partKeys(c)...)
	if err != nil {
		return upstream.Lists{}, fmt.Errorf("load lists of %s: %w", r.Name, err)
	}
	whole := table.Item{Key: parts[0].Key}
	for _, part := range parts {
		if !part.Exists() {
			return upstream.Lists{}, s.explainMissing(ctx, r, c)
		}
		whole.Data = append(whole.Data, part.Data...)
	}
	return table.Decode[upstream.Lists](whole)
}

// errCopyLost is possible after a restore of a backup that was taken during a refresh.
var errCopyLost = errors.New("the stored lists are missing")

func (s *Service) explainMissing(ctx context.Context, r record, c storedCopy) error {
	key := serverKey(r.Workspace, r.Name)
	if r.listedTo != "" {
		key = personalKey(r.Workspace, r.Name, r.listedTo)
	}
	current, _, err := table.Load[listState](ctx, s.Table, key)
	switch {
	case err != nil:
		return err
	case current.Latest == c || current.Approved == c:
		return errCopyLost
	}
	return table.ErrConflict
}

func (s *Service) loadServer(ctx context.Context, workspace, name string) (record, table.Item, error) {
	r, it, err := table.Load[record](ctx, s.Table, serverKey(workspace, name))
	if err == nil && !it.Exists() {
		err = noSuchServer(name)
	}
	return r, it, err
}

func noSuchServer(name string) error {
	return fault.NotFound("There is no server named %.200q in this workspace", name)
}

// config is all of a workspace's settings, its servers ordered by name.
type config struct {
	servers      []record
	policy       policy.Policy
	instructions string
}

func (s *Service) loadConfig(ctx context.Context, workspace string) (config, error) {
	var c config
	for it, err := range table.All(ctx, s.Table, table.Query{PK: configPartition(workspace)}) {
		switch {
		case err != nil:
		case strings.HasPrefix(it.SK, serverPrefix):
			var r record
			r, err = table.Decode[record](it)
			c.servers = append(c.servers, r)
		case it.Key == policyKey(workspace):
			c.policy, err = table.Decode[policy.Policy](it)
		case it.Key == instructionsKey(workspace):
			c.instructions, err = table.Decode[string](it)
		}
		if err != nil {
			return config{}, fmt.Errorf("load servers: %w", err)
		}
	}
	slices.SortFunc(c.servers, func(a, b record) int { return cmp.Compare(a.Name, b.Name) })
	return c, nil
}
