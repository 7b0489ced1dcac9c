package trace

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"perch/shared/fleet"
)

// A span's usage may repeat that of the spans below it: an agent's span has its
// model calls' total, and two instrumentations each make a span for one request.
// So a span counts only what it has beyond them.

// tally is the tokens and the told cost of some spans, each counted once.
type tally struct {
	all fleet.Usage
	// direct leaves out what is inside tool calls. A model's span may enclose those, but its usage does not.
	direct fleet.Usage
}

func (t tally) plus(u tally) tally {
	return tally{all: t.all.Plus(u.all), direct: t.direct.Plus(u.direct)}
}

func (t tally) minus(u tally) tally {
	return tally{all: t.all.Minus(u.all), direct: t.direct.Minus(u.direct)}
}

// payment says which of the tokens below a span its cost is for.
type payment int

const (
	paidNothing payment = iota
	paidDirect
	paidAll
)

// share is a node's part in the count.
type share struct {
	// below is the sum of the children's totals, and total adds rest.
	below, total tally
	// rest is the span's usage beyond what is below it, and pays what the cost in that is for.
	rest fleet.Usage
	pays payment
	// twin is set if a sibling or the parent tells of the same request, and counts in its place.
	twin bool
	// modelBelow is the model of the spans below, unless they have several.
	modelBelow    string
	severalModels bool
	// counted is rest without the estimate that a cost above makes needless. It is in account.
	counted fleet.Usage
	account account
}

// account is what the fleet's rollups tell usage apart by.
type account struct {
	// hour is in Unix hours.
	hour         int64
	model, meter string
}

// posting is a change to an account, which is negative where it takes something back.
type posting struct {
	account
	// at is the latest Unix microsecond of the spans behind it.
	at    int64
	usage fleet.Usage
}

type accounts struct {
	// unposted are the changes that have not been taken from here.
	unposted map[account]posting
	requests map[request][]*node
}

func newAccounts() accounts {
	return accounts{unposted: map[account]posting{}, requests: map[request][]*node{}}
}

// request is the same for siblings that may tell of one request to a model.
type request struct {
	parentID string
	id       uint64
	tokens   int64
}

// maxTwins bounds the work for a server that gives every response the same id.
const maxTwins = 100

func (n *node) used() bool { return n.Usage != (fleet.Usage{}) }

// findTwins leaves one to count of the siblings that ran at once and got the same response.
func (g *graph) findTwins(n *node) {
	if n.Request == 0 || !n.used() {
		return
	}
	key := request{parentID: n.ParentID, id: n.Request, tokens: n.Usage.Tokens()}
	for _, other := range g.requests[key] {
		if other.Start >= n.end() || n.Start >= other.end() {
			continue
		}
		// The one that tells a cost, or else tells more of the cache, counts.
		lesser := slices.MinFunc([]*node{n, other}, func(a, b *node) int {
			return cmp.Or(cmp.Compare(a.Usage.CostUSD, b.Usage.CostUSD), cmp.Compare(b.Usage.InputTokens, a.Usage.InputTokens), byStart(b, a))
		})
		lesser.twin, g.touched = true, append(g.touched, lesser)
	}
	if len(g.requests[key]) < maxTwins {
		g.requests[key] = append(g.requests[key], n)
	}
}

// findInnerTwins leaves the outer of two spans of one request to count, if only that tells its cached tokens apart.
func (g *graph) findInnerTwins(n *node) {
	if n.Kind != KindModel || !n.used() {
		return
	}
	compare := func(outer, inner *node) {
		same := outer.Kind == KindModel && inner.Kind == KindModel && outer.Usage.Tokens() == inner.Usage.Tokens() &&
			outer.Usage.OutputTokens == inner.Usage.OutputTokens && (outer.Request == inner.Request || outer.Request == 0 || inner.Request == 0)
		if same && outer.Usage.InputTokens < inner.Usage.InputTokens && outer.Usage.CostUSD >= inner.Usage.CostUSD {
			inner.twin, g.touched = true, append(g.touched, inner)
		}
	}
	if parent := g.span(n.ParentID); parent != nil {
		compare(parent, n)
	}
	for _, child := range n.children {
		compare(n, child)
	}
}

// addUp works out a node's total, once its children have theirs.
func (g *graph) addUp(n *node) {
	repeatable, pays := n.below.all, paidAll
	// A model's span with no request of its own below it is one request, whatever its tools have used.
	if n.Kind == KindModel && (n.below.direct.Tokens() == 0 || n.Usage.Tokens() != n.below.all.Tokens()) {
		repeatable, pays = n.below.direct, paidDirect
	}
	n.rest, n.pays = fleet.Usage{}, paidNothing
	if n.used() && !n.twin {
		n.rest = beyond(n.Usage, repeatable)
	}
	if n.rest.CostUSD > 0 {
		n.pays = pays
	}

	told := n.rest
	told.EstimatedUSD, told.UnpricedTokens = 0, 0
	total := n.below.plus(tally{all: told, direct: told})
	if n.Kind == KindTool {
		total.direct = fleet.Usage{}
	}
	if n.up != nil && total != n.total {
		n.up.below = n.up.below.plus(total.minus(n.total))
	}
	if n.up != nil && n.arrived() {
		n.up.noteModel(n.Model, false)
		n.up.noteModel(n.modelBelow, n.severalModels)
	}
	n.total = total
}

func (s *share) noteModel(model string, several bool) {
	s.severalModels = s.severalModels || several || (model != "" && s.modelBelow != "" && model != s.modelBelow)
	s.modelBelow = cmp.Or(s.modelBelow, model)
}

// beyond returns the part of a span's usage that is not in below, with its part of the estimate.
func beyond(own, below fleet.Usage) fleet.Usage {
	// Input is compared as a whole, since one of the two may not tell cached tokens apart.
	input := max(0, (own.Tokens()-own.OutputTokens)-(below.Tokens()-below.OutputTokens))
	rest := fleet.Usage{OutputTokens: max(0, own.OutputTokens-below.OutputTokens)}
	rest.CacheReadTokens = min(input, max(0, own.CacheReadTokens-below.CacheReadTokens))
	rest.CacheWriteTokens = min(input-rest.CacheReadTokens, max(0, own.CacheWriteTokens-below.CacheWriteTokens))
	rest.InputTokens = input - rest.CacheReadTokens - rest.CacheWriteTokens

	const rounding = 1e-9 // of a sender's sum
	if more := own.CostUSD - below.CostUSD; more > rounding || below.CostUSD == 0 {
		rest.CostUSD = more
	}
	paidBelow := below.CostUSD > 0 && below.Tokens() == 0
	if rest.Tokens() > 0 && !paidBelow {
		rest.EstimatedUSD = own.EstimatedUSD * (float64(rest.Tokens()) / float64(own.Tokens()))
		rest.UnpricedTokens = min(own.UnpricedTokens, rest.Tokens())
	}
	return rest
}

// count brings the accounts in line with a span, given what is paid above it.
// It returns what is paid for its children.
func (g *graph) count(n *node, paid payment) payment {
	if paid == paidDirect && n.Kind == KindTool {
		paid = paidNothing
	}
	counted := n.rest
	if paid != paidNothing {
		counted.EstimatedUSD, counted.UnpricedTokens = 0, 0
	}
	at := min(n.end(), n.from.At.UnixMicro())
	to := account{hour: at / time.Hour.Microseconds(), model: n.Model, meter: n.Meter}
	if to.model == "" && counted.Tokens() == 0 && !n.severalModels {
		to.model = n.modelBelow // whose tokens this cost is for
	}
	if counted != n.counted || to != n.account {
		g.post(n.account, at, fleet.Usage{}.Minus(n.counted))
		g.post(to, at, counted)
		n.counted, n.account = counted, to
	}
	return max(paid, n.pays)
}

func (a *accounts) post(to account, at int64, usage fleet.Usage) {
	if usage == (fleet.Usage{}) {
		return
	}
	was := a.unposted[to]
	a.unposted[to] = posting{account: to, at: max(was.at, at), usage: was.usage.Plus(usage)}
	if a.unposted[to].usage == (fleet.Usage{}) {
		delete(a.unposted, to)
	}
}

// takePostings removes up to limit changes. Those that take back come first, so
// that a run's total never passes a budget on its way to the right figure.
func (a *accounts) takePostings(limit int) []posting {
	rank := func(p posting) int {
		if p.usage.TakesBack() {
			return 0
		}
		return 1
	}
	postings := slices.SortedFunc(maps.Values(a.unposted), func(p, q posting) int {
		return cmp.Or(cmp.Compare(rank(p), rank(q)), cmp.Compare(p.at, q.at), cmp.Compare(p.model, q.model), cmp.Compare(p.meter, q.meter))
	})
	postings = postings[:min(len(postings), limit)]
	for _, p := range postings {
		delete(a.unposted, p.account)
	}
	return postings
}
