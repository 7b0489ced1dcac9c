package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"perch/shared/base/egress"
	"perch/shared/mcp"
)

const (
	// probeTimeout bounds the wait for server/discover, which some servers of
	// legacy revisions never answer.
	probeTimeout = 5 * time.Second
	maxRedirects = 3
	// maxDetailChars bounds what an error quotes of a refusal's body.
	maxDetailChars = 200
	// minSecretBytes keeps words like "Bearer" and "mcp" readable in an error.
	minSecretBytes = 8
)

// Endpoint is where a server listens, and the credentials that it wants.
type Endpoint struct {
	URL string `json:"url"`
	// Headers are sent to the origin of URL, and nowhere else.
	Headers map[string]string `json:"headers,omitempty"`
	// Token, unless empty, is the access token for one request of a Pool. It is no
	// part of a session's identity, and is never stored with the rest.
	Token string `json:"-"`
}

// NewHTTP returns a client for a remote server. via is expected to come from
// package egress. Its Timeout is ignored: contexts bound each request.
func NewHTTP(via *http.Client, endpoint Endpoint, connectTimeout time.Duration) *Client {
	return newClient(func(ctx context.Context) (*session, error) {
		address, err := url.Parse(endpoint.URL)
		if err != nil {
			return nil, fmt.Errorf("%w: its address is not a URL", ErrUnreachable)
		}
		p := &peer{Endpoint: endpoint, address: address}
		p.client = &http.Client{Transport: via.Transport, CheckRedirect: p.checkRedirect}
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		return p.connect(ctx)
	})
}

// Origin is the scheme, host and port of an address, in one spelling.
func Origin(address *url.URL) string {
	host := strings.ToLower(address.Host)
	if port := address.Port(); (port == "443" && address.Scheme == "https") || (port == "80" && address.Scheme == "http") {
		host = strings.TrimSuffix(host, ":"+port)
	}
	return address.Scheme + "://" + host
}

// EscapeInURL keeps a value from ending the part of a URL that it is put in.
// A colon stays, as a value may stand for a host and its port.
func EscapeInURL(value string) string {
	return strings.NewReplacer("+", "%20", "%3A", ":").Replace(url.QueryEscape(value))
}

// peer sends HTTP requests to one origin.
type peer struct {
	Endpoint
	bearer
	client  *http.Client
	address *url.URL
}

// connect tries the transports from the newest to the oldest.
func (p *peer) connect(ctx context.Context) (*session, error) {
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	w := &streamable{peer: p}
	s, err := discover(probe, w, TransportHTTP)
	if err == nil {
		return s, nil
	}
	w.close()
	if errors.Is(err, ErrNeedsToken) || errors.Is(err, ErrUnreachable) || ctx.Err() != nil {
		return nil, err
	}

	w = &streamable{peer: p}
	if s, err = initialize(ctx, w, TransportHTTP); err == nil {
		return s, nil
	}
	w.close()
	if refusal, ok := errors.AsType[*statusError](err); !errors.Is(err, errOldTransport) && (!ok || refusal.status >= 500) {
		return nil, err
	}

	stream, sseErr := p.openSSE(ctx)
	if errors.Is(sseErr, ErrNeedsToken) || errors.Is(sseErr, errForeignEndpoint) {
		return nil, sseErr
	} else if sseErr != nil {
		return nil, err // what the address said to the current transport is the better clue
	}
	if s, err = initialize(ctx, stream, TransportSSE); err != nil {
		stream.close()
		return nil, err
	}
	return s, nil
}

// checkRedirect keeps a request, and so its secrets, at its origin.
func (p *peer) checkRedirect(next *http.Request, before []*http.Request) error {
	switch {
	case Origin(next.URL) != Origin(p.address):
		return fmt.Errorf("it redirects to another origin, %s; use that address if you trust it", Origin(next.URL))
	case next.Method != before[0].Method:
		return errors.New("it redirects a POST to a GET; check the address")
	case len(before) > maxRedirects:
		return errors.New("it redirects in a loop")
	}
	return nil
}

// request returns a reply of any status but 401. The caller closes its body.
func (p *peer) request(ctx context.Context, method string, address *url.URL, header http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, p.failure(ctx, ErrUnreachable, err)
	}
	for name, value := range p.Headers {
		req.Header.Set(name, value)
	}
	maps.Copy(req.Header, header)
	p.authorize(req)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := p.client.Do(req)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, p.failure(ctx, ErrHungUp, err)
	case err != nil:
		return nil, p.failure(ctx, ErrUnreachable, err)
	case resp.StatusCode == http.StatusUnauthorized:
		resp.Body.Close()
		return nil, &Denial{error: p.unauthorized(), Challenge: resp.Header.Values(challengeHeader)}
	}
	return resp, nil
}

const challengeHeader = "WWW-Authenticate"

// unauthorized tells a server that was sent no credentials from one that rejects them.
func (p *peer) unauthorized() error {
	for name := range p.Headers {
		if credentialHeader.MatchString(name) {
			return ErrTokenRejected
		}
	}
	return ErrNeedsToken
}

var credentialHeader = regexp.MustCompile(`(?i)auth|key|token|secret`)

// failure describes an error of the network without the address, which
// net/http quotes in full.
func (p *peer) failure(ctx context.Context, kind, err error) error {
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	if errors.Is(err, ErrTooLarge) {
		return err
	}
	return fmt.Errorf("%w: %s", kind, p.Scrub(egress.Scrub(err).Error()))
}

// refusal quotes the start of a refusal's body, unless it is a web page.
func (p *peer) refusal(resp *http.Response, body []byte) error {
	if mediaType(resp) == "text/html" {
		body = nil
	}
	sent := p.Endpoint
	sent.Token, _ = strings.CutPrefix(resp.Request.Header.Get("Authorization"), "Bearer ")
	detail := strings.Join(strings.Fields(sent.Scrub(strings.ToValidUTF8(string(body), ""))), " ")
	refusal := &statusError{status: resp.StatusCode, detail: fmt.Sprintf("%.*s", maxDetailChars, detail)}
	if challenged(resp) {
		return &Denial{error: refusal, Challenge: resp.Header.Values(challengeHeader)}
	}
	return refusal
}

// challenged reports whether a reply is a 403 that says what token would do.
func challenged(resp *http.Response) bool {
	return resp.StatusCode == http.StatusForbidden && resp.Header.Get(challengeHeader) != ""
}

// Scrub removes the endpoint's secrets from text in which a server may have
// echoed them.
func (e Endpoint) Scrub(text string) string {
	var secrets []string
	if address, err := url.Parse(e.URL); err == nil {
		password, _ := address.User.Password()
		secrets = append(strings.Split(address.Path, "/"), password)
		for _, values := range address.Query() {
			for _, value := range values {
				secrets = append(secrets, value, url.QueryEscape(value))
			}
		}
	}
	for _, value := range e.Headers {
		secrets = append(secrets, strings.Fields(value)...)
	}
	return Hide(text, append(secrets, e.Token))
}

// Hide replaces each secret in a text, unless it is so short that it could be any word.
func Hide(text string, secrets []string) string {
	for _, secret := range secrets {
		if len(secret) >= minSecretBytes {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}

func mediaType(resp *http.Response) string {
	media, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")) // a bad one matches nothing
	return media
}

// readBody reads a whole reply of at most MaxMessageBytes.
func (p *peer) readBody(ctx context.Context, resp *http.Response) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(resp.Body, MaxMessageBytes+1))
	if err != nil {
		return nil, p.failure(ctx, ErrHungUp, err)
	}
	if len(body) > MaxMessageBytes {
		return nil, errMessageTooLarge
	}
	return body, nil
}

var errMessageTooLarge = tooLarge("a message", MaxMessageBytes)

// deliver posts a message whose answer, if it has one, comes another way.
func (p *peer) deliver(ctx context.Context, address *url.URL, header http.Header, m mcp.Message) error {
	resp, err := p.request(ctx, http.MethodPost, address, header, m.Encode())
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode < 300 && mediaType(resp) == eventStream {
		return nil
	}
	body, err := p.readBody(ctx, resp)
	if err == nil && resp.StatusCode >= 300 {
		return p.refusal(resp, body)
	}
	return err
}
