package daemon

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/felixge/httpsnoop"
)

// ClientHeader is how a connector tells the daemon who it is.
const ClientHeader = "Perch-Client"

// clientTTL is how long a connector is listed after its last request.
const clientTTL = time.Hour

// Client is a connector that has called the daemon.
type Client struct {
	PID      int       `json:"pid"`
	Name     string    `json:"name" doc:"The MCP client behind it"`
	Agent    string    `json:"agent,omitempty"`
	Requests int       `json:"requests"`
	LastSeen time.Time `json:"last_seen_at"`
}

// Encode gives the value of ClientHeader.
func (c Client) Encode() string {
	return url.Values{"pid": {strconv.Itoa(c.PID)}, "name": {c.Name}}.Encode()
}

// Usage counts the requests to one part of Perch since the daemon started.
type Usage struct {
	Part     string  `json:"part" enum:"mcp,api,telemetry,dashboard"`
	Requests int     `json:"requests"`
	Refused  int     `json:"refused" doc:"Answered with a 4xx"`
	Failed   int     `json:"failed" doc:"Answered with a 5xx"`
	MeanMS   float64 `json:"mean_ms"`
}

// Event is something that the daemon has just done.
type Event struct {
	Type string    `json:"type" enum:"hello,request,log"`
	At   time.Time `json:"at"`
	// Message is a line of the log, or a request's method and path.
	Message string  `json:"message"`
	Status  int     `json:"status,omitempty"`
	Millis  float64 `json:"ms,omitempty"`
	Agent   string  `json:"agent,omitempty"`
}

// Monitor watches the daemon's requests and its log. It keeps nothing on disk.
type Monitor struct {
	mu        sync.Mutex
	clients   map[int]Client
	usage     map[string]Usage
	listeners map[chan Event]bool
}

// NewMonitor returns a monitor that has seen nothing.
func NewMonitor() *Monitor {
	return &Monitor{clients: map[int]Client{}, usage: map[string]Usage{}, listeners: map[chan Event]bool{}}
}

// Watch counts the requests that a handler answers.
func (m *Monitor) Watch(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httpsnoop.CaptureMetrics(h, w, r)
		e := Event{Type: "request", At: time.Now(), Message: r.Method + " " + r.URL.Path, Status: answer.Code, Millis: answer.Duration.Seconds() * 1000, Agent: r.Header.Get("X-Perch-Agent")}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.count(partOf(r.URL.Path), e)
		if header := r.Header.Get(ClientHeader); header != "" && answer.Code < http.StatusBadRequest {
			m.recordClient(header, e)
		}
		m.publish(e)
	})
}

func partOf(path string) string {
	switch {
	case strings.EqualFold(strings.Trim(path, "/"), "mcp"):
		return "mcp"
	case strings.HasPrefix(path, "/v1/"):
		return "telemetry"
	case strings.HasPrefix(path, "/api/") || path == "/health":
		return "api"
	}
	return "dashboard"
}

func (m *Monitor) count(part string, e Event) {
	u := m.usage[part]
	u.Part, u.Requests = part, u.Requests+1
	u.MeanMS += (e.Millis - u.MeanMS) / float64(u.Requests)
	if e.Status >= http.StatusInternalServerError {
		u.Failed++
	} else if e.Status >= http.StatusBadRequest {
		u.Refused++
	}
	m.usage[part] = u
}

func (m *Monitor) recordClient(header string, e Event) {
	values, _ := url.ParseQuery(header)
	pid, _ := strconv.Atoi(values.Get("pid"))
	c, known := m.clients[pid]
	if !known {
		m.dropIdleClients(e.At)
		if len(m.clients) >= maxCounted {
			return
		}
	}
	m.clients[pid] = Client{PID: pid, Name: values.Get("name"), Agent: cmp.Or(e.Agent, c.Agent), Requests: c.Requests + 1, LastSeen: e.At}
}

func (m *Monitor) dropIdleClients(now time.Time) {
	maps.DeleteFunc(m.clients, func(_ int, c Client) bool { return now.Sub(c.LastSeen) > clientTTL })
}

// Clients lists the connectors that called in the last hour, the latest first.
func (m *Monitor) Clients() []Client {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropIdleClients(time.Now())
	return slices.SortedFunc(maps.Values(m.clients), func(a, b Client) int { return b.LastSeen.Compare(a.LastSeen) })
}

// Usage lists the parts that have had requests.
func (m *Monitor) Usage() []Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.usage), func(a, b Usage) int { return cmp.Compare(a.Part, b.Part) })
}

// Write takes a line of the log.
func (m *Monitor) Write(line []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.publish(Event{Type: "log", At: time.Now(), Message: strings.TrimSpace(string(line))})
	return len(line), nil
}

// publish closes the channel of a listener that has fallen behind, so that none misses an event unawares.
func (m *Monitor) publish(e Event) {
	for events := range m.listeners {
		select {
		case events <- e:
		default:
			delete(m.listeners, events)
			close(events)
		}
	}
}

func (m *Monitor) listen() (events chan Event, stop func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	events = make(chan Event, 4096)
	m.listeners[events] = true
	return events, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.listeners, events)
	}
}
