package coding

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// maxCodexMessage is far above what the server says of one command's output.
const maxCodexMessage = 64 << 20

// codexServer is a connection to the server that Codex's sessions share, which speaks JSON-RPC over a WebSocket.
type codexServer struct {
	conn   *websocket.Conn
	lastID int
}

// codexMessage is a request, a notification or a response.
type codexMessage struct {
	ID     json.RawMessage `json:"id,omitempty"`
	Method string          `json:"method,omitempty"`
	Params Fields          `json:"params,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
}

type codexRequest struct {
	ID     int    `json:"id"`
	Method string `json:"method"`
	Params any    `json:"params"`
}

type codexGreeting struct {
	ClientInfo struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	} `json:"clientInfo"`
	Capabilities struct {
		// Without this, a request for approval leaves out the extra permissions that it grants.
		ExperimentalAPI bool `json:"experimentalApi"`
	} `json:"capabilities"`
}

// dialCodex connects until ctx ends.
func dialCodex(ctx context.Context, socket string) (*codexServer, error) {
	socket, err := filepath.EvalSymlinks(socket) // the link's own path may be too long to dial
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	conn, _, err := websocket.Dial(ctx, "ws://localhost/", &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}}) //nolint:bodyclose // the connection has the body
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.CloseNow() })
	conn.SetReadLimit(maxCodexMessage)

	var greeting codexGreeting
	greeting.ClientInfo.Name, greeting.ClientInfo.Version = serverName, "1"
	greeting.Capabilities.ExperimentalAPI = true
	server := &codexServer{conn: conn}
	_, err = server.call(ctx, "initialize", greeting)
	return server, err
}

// send makes a request, and leaves its response unread.
func (s *codexServer) send(ctx context.Context, method string, params any) error {
	s.lastID++
	return wsjson.Write(ctx, s.conn, codexRequest{ID: s.lastID, Method: method, Params: params})
}

// next returns the next message that is wanted, and passes over the others.
func (s *codexServer) next(ctx context.Context, wanted func(codexMessage) bool) (codexMessage, error) {
	for {
		var message codexMessage
		if err := wsjson.Read(ctx, s.conn, &message); err != nil {
			return codexMessage{}, err
		}
		if wanted(message) {
			return message, nil
		}
	}
}

func isCodexResponse(m codexMessage) bool { return m.Method == "" }

// call makes a request while no other is out. The result has no fields if the server refused it.
func (s *codexServer) call(ctx context.Context, method string, params any) (Fields, error) {
	if err := s.send(ctx, method, params); err != nil {
		return nil, err
	}
	response, err := s.next(ctx, isCodexResponse)
	return fieldsOf(response.Result), err
}

// join subscribes to a thread, whereupon the server sends its open requests again.
func (s *codexServer) join(ctx context.Context, thread string) error {
	// Resuming a thread that runs in another process would start a second copy of it here.
	loaded, err := s.call(ctx, "thread/loaded/list", struct{}{})
	if err != nil {
		return err
	}
	if !slices.Contains(get[[]string](loaded, "data"), thread) {
		return errors.New("the session does not run in Codex's shared server")
	}
	return s.send(ctx, "thread/resume", struct {
		Thread       string `json:"threadId"`
		ExcludeTurns bool   `json:"excludeTurns"`
	}{Thread: thread, ExcludeTurns: true})
}

func interruptCodexTurns(ctx context.Context, i Interruption) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server, err := dialCodex(ctx, i.Instance.Socket)
	if err != nil {
		return err
	}
	for thread, turn := range i.Turns {
		if err := server.send(ctx, "turn/interrupt", map[string]string{"threadId": cmp.Or(thread, i.Session), "turnId": turn}); err != nil {
			return err
		}
	}
	// A turn that has ended by itself gets an error, which is as good.
	for range i.Turns {
		if _, err := server.next(ctx, isCodexResponse); err != nil {
			return err
		}
	}
	return nil
}
