package lambdahttp

import (
	"bytes"
	"container/list"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"
)

const (
	// spoolBytes bounds all the bodies that wait on disk.
	spoolBytes = 1 << 30
	// transferBytes is charged for each transfer beside its body, which bounds their number too.
	transferBytes = 512 << 10
	// stallTimeout is how long a client may go without sending or taking a byte.
	stallTimeout = 20 * time.Second
)

var (
	errStalled = errors.New("the request body stopped arriving")
	errBusy    = errors.New("too many requests are waiting; try again shortly")
)

// spool keeps bodies on disk while clients send or take them, so that a slow
// client costs no memory. When it is full it cuts off the client that has been
// quiet for longest, so that slow clients cannot lock out the others either.
type spool struct {
	dir      string
	capacity int64

	mu   sync.Mutex
	used int64
	// moving has each *transfer that waits for its client, the longest quiet first.
	moving list.List
}

// transfer is one body on its way from or to a client.
type transfer struct {
	spool *spool
	// setDeadline fails only for a writer with no connection, which cannot stall.
	setDeadline func(time.Time) error
	file        *os.File

	// The spool's mutex guards these.
	charged int64
	place   *list.Element
	cut     bool
}

func (s *spool) begin(setDeadline func(time.Time) error) *transfer {
	t := &transfer{spool: s, setDeadline: setDeadline, charged: transferBytes}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used += t.charged
	t.place = s.moving.PushBack(t)
	return t
}

// advance notes that the client has moved, and makes room for n more bytes.
func (t *transfer) advance(n int) error {
	s := t.spool
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.cut {
		return errStalled
	}
	s.moving.MoveToBack(t.place)
	_ = t.setDeadline(time.Now().Add(stallTimeout))
	t.charged += int64(n)
	s.used += int64(n)
	for s.used > s.capacity {
		quietest := s.moving.Front().Value.(*transfer)
		if quietest == t { // all else waits for its turn
			if n == 0 && s.used <= 2*s.capacity {
				return nil // a small request needs no disk
			}
			return errBusy
		}
		quietest.release()
		quietest.cut = true
		_ = quietest.setDeadline(time.Now())
	}
	return nil
}

func (t *transfer) release() {
	t.spool.moving.Remove(t.place)
	t.spool.used -= t.charged
	t.charged = 0
}

// arrived says that the client has done its part, and can no longer be cut off.
func (t *transfer) arrived() error {
	t.spool.mu.Lock()
	defer t.spool.mu.Unlock()
	if t.cut {
		return errStalled
	}
	t.spool.moving.Remove(t.place)
	_ = t.setDeadline(time.Time{})
	return nil
}

// end frees the transfer's room and its file. It may be called again.
func (t *transfer) end() {
	if t.file != nil {
		_ = t.file.Close()
		_ = os.Remove(t.file.Name()) // only Windows still has it
		t.file = nil
	}
	t.spool.mu.Lock()
	defer t.spool.mu.Unlock()
	t.release()
}

// Write adds to the transfer's file.
func (t *transfer) Write(p []byte) (int, error) {
	if err := t.advance(len(p)); err != nil {
		return 0, err
	}
	if t.file == nil {
		if err := os.MkdirAll(t.spool.dir, 0o700); err != nil {
			return 0, err
		}
		file, err := os.CreateTemp(t.spool.dir, "body-*")
		if err != nil {
			return 0, err
		}
		t.file = file
		_ = os.Remove(file.Name()) // so that a killed process leaves nothing; Windows refuses
	}
	return t.file.Write(p)
}

// watched is a reader whose reads each show that the client has moved.
type watched struct {
	io.Reader
	transfer *transfer
}

func (w watched) Read(p []byte) (int, error) {
	if err := w.transfer.advance(0); err != nil {
		return 0, err
	}
	n, err := w.Reader.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errStalled
	}
	return n, err
}

// heldInMemory is the start of a request's body, and nearly every report whole, that needs no file.
const heldInMemory = 32 << 10

// upload is a request's body that has arrived whole.
type upload struct {
	*transfer
	start []byte
	size  int64
}

// receive waits for a request's body. The caller ends the upload, also after an error.
func (s *spool) receive(w http.ResponseWriter, r *http.Request) (*upload, error) {
	u := &upload{transfer: s.begin(http.NewResponseController(w).SetReadDeadline)}
	if r.ContentLength > MaxPayloadBytes {
		return u, errTooLarge
	}
	body := watched{Reader: r.Body, transfer: u.transfer}
	var err error
	u.start, err = io.ReadAll(io.LimitReader(body, heldInMemory))
	u.size = int64(len(u.start))
	if err == nil && u.size == heldInMemory {
		var rest int64
		rest, err = io.Copy(u.transfer, io.LimitReader(body, MaxPayloadBytes))
		u.size += rest
	}
	switch {
	case err != nil:
		return u, err
	case u.size > MaxPayloadBytes:
		return u, errTooLarge
	}
	return u, u.arrived()
}

// open reads the body from its start.
func (u *upload) open() io.Reader {
	if u.file == nil {
		return bytes.NewReader(u.start)
	}
	return io.MultiReader(bytes.NewReader(u.start), io.NewSectionReader(u.file, 0, u.size))
}

// largeReply is the size past which a reply waits for its client on disk.
const largeReply = 256 << 10

// hold returns a reader of a reply's body, and a function to call once it is sent.
func (s *spool) hold(w http.ResponseWriter, body []byte) (_ io.Reader, sent func()) {
	connection := http.NewResponseController(w)
	if len(body) > largeReply {
		t := s.begin(connection.SetWriteDeadline)
		if _, err := t.Write(body); err == nil {
			return watched{Reader: io.NewSectionReader(t.file, 0, int64(len(body))), transfer: t}, t.end
		}
		t.end() // a full disk must not keep anyone from taking a backup
	}
	_ = connection.SetWriteDeadline(time.Now().Add(stallTimeout))
	return bytes.NewReader(body), func() {}
}
