package upstream

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"perch/shared/mcp"
)

// Pool keeps a bounded number of sessions with remote servers open between
// calls. Past the bound, the idle one that was used longest ago is closed. A
// session in use is never closed, and no call waits for another server's.
type Pool struct {
	via            *http.Client
	size           int
	connectTimeout time.Duration

	mu     sync.Mutex
	open   map[string]*pooled
	clock  uint64
	closed bool
}

type pooled struct {
	client *Client
	users  int
	usedAt uint64
}

// NewPool returns a pool of size sessions that connects through via.
func NewPool(via *http.Client, size int, connectTimeout time.Duration) *Pool {
	return &Pool{via: via, size: size, connectTimeout: connectTimeout, open: map[string]*pooled{}}
}

// Do sends a request on the owner's session with an endpoint. A session can
// hold state, so owners never share one.
func (p *Pool) Do(ctx context.Context, owner string, endpoint Endpoint, req Request) (mcp.Object, error) {
	entry := p.acquire(poolKey(owner, endpoint), endpoint)
	defer p.release(entry)
	return entry.client.Do(withToken(ctx, endpoint.Token), req)
}

// Lists reads a server's lists on a session of its own, which is closed
// afterwards: an old session would repeat what the server said when it opened.
func (p *Pool) Lists(ctx context.Context, endpoint Endpoint) (Lists, error) {
	client := NewHTTP(p.via, endpoint, p.connectTimeout)
	defer client.Close()
	return client.Lists(withToken(ctx, endpoint.Token))
}

func poolKey(owner string, endpoint Endpoint) string {
	return owner + " " + string(mcp.Encode(endpoint))
}

func (p *Pool) acquire(key string, endpoint Endpoint) *pooled {
	p.mu.Lock()
	defer p.mu.Unlock()
	entry := p.open[key]
	if entry == nil {
		entry = &pooled{client: NewHTTP(p.via, endpoint, p.connectTimeout)}
		p.open[key] = entry
	}
	p.clock++
	entry.users, entry.usedAt = entry.users+1, p.clock
	return entry
}

func (p *Pool) release(entry *pooled) {
	p.mu.Lock()
	entry.users--
	surplus := p.takeSurplus()
	p.mu.Unlock()
	closeAll(surplus)
}

// takeSurplus removes idle sessions until the pool is within its bound.
func (p *Pool) takeSurplus() (surplus []*Client) {
	for len(p.open) > p.size || p.closed {
		oldest := ""
		for key, entry := range p.open {
			if entry.users == 0 && (oldest == "" || entry.usedAt < p.open[oldest].usedAt) {
				oldest = key
			}
		}
		if oldest == "" {
			break
		}
		surplus = append(surplus, p.open[oldest].client)
		delete(p.open, oldest)
	}
	return surplus
}

// Drop ends the idle sessions with an endpoint of the owners whose names have a prefix.
func (p *Pool) Drop(ownerPrefix string, endpoint Endpoint) {
	var idle []*Client
	suffix := poolKey("", endpoint)
	p.mu.Lock()
	for key, entry := range p.open {
		if entry.users == 0 && strings.HasPrefix(key, ownerPrefix) && strings.HasSuffix(key, suffix) {
			idle = append(idle, entry.client)
			delete(p.open, key)
		}
	}
	p.mu.Unlock()
	closeAll(idle)
}

// Close ends the idle sessions now, and the others as their calls return.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	surplus := p.takeSurplus()
	p.mu.Unlock()
	closeAll(surplus)
}

func closeAll(clients []*Client) {
	var all sync.WaitGroup
	for _, client := range clients {
		all.Go(client.Close)
	}
	all.Wait()
}
