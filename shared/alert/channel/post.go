package channel

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"perch/shared/base/settings"
	"perch/shared/base/text"
)

const (
	replyBytes   = 16 << 10
	excerptChars = 200
	// secretChars is the length from which a piece of a URL is taken for a token.
	secretChars = 6
	// longestPause bounds what a service can ask for with Retry-After.
	longestPause = 24 * time.Hour
)

// request is one POST of JSON.
type request struct {
	url    string
	body   []byte
	header http.Header
	// final says which statuses are permanent, where refusedForGood is wrong.
	final func(status int) bool
}

// refusedForGood is true of redirects, and of client errors other than those about timing.
func refusedForGood(status int) bool {
	return status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooEarly && status != http.StatusTooManyRequests
}

// postJSON posts a payload. It leaves <, > and & alone, since their escapes count against size limits.
func (s *Sender) postJSON(ctx context.Context, to Target, url string, payload any) error {
	return s.post(ctx, to, request{url: url, body: text.MustJSON(payload)})
}

func (s *Sender) post(ctx context.Context, to Target, r request) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(r.body))
	if err != nil {
		return &Failure{Reason: "the webhook URL is malformed", Permanent: true}
	}
	if r.header != nil {
		req.Header = r.header
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "Perch/"+settings.Version)
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(io.LimitReader(resp.Body, replyBytes)) // the status decides, even if the body breaks off
	if resp.StatusCode/100 == 2 {
		return nil
	}
	if r.final == nil {
		r.final = refusedForGood
	}
	reason := strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", http.StatusText(resp.StatusCode)))
	if resp.StatusCode/100 == 3 {
		reason += ": redirects are not followed, so give the rule the final URL"
	} else if excerpt := to.excerpt(string(reply)); excerpt != "" {
		reason += ": " + excerpt
	}
	return &Failure{Reason: reason, Permanent: r.final(resp.StatusCode), RetryAfter: retryAfter(resp.Header, reply, s.now())}
}

// retryAfter reads the pause that a service asks for. Discord and Telegram give
// it in the body, Discord more exactly than in its header.
func retryAfter(header http.Header, reply []byte, now time.Time) time.Duration {
	var body struct {
		Seconds    float64 `json:"retry_after"`
		Parameters struct {
			Seconds float64 `json:"retry_after"`
		} `json:"parameters"`
	}
	_ = json.Unmarshal(reply, &body) // most replies are something else, and leave it zero
	seconds := max(body.Seconds, body.Parameters.Seconds)
	if seconds <= 0 {
		if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
			seconds = at.Sub(now).Seconds()
		} else if n, err := strconv.ParseFloat(header.Get("Retry-After"), 64); err == nil && n > 0 {
			seconds = n
		}
	}
	return time.Duration(min(max(seconds, 0), longestPause.Seconds()) * float64(time.Second))
}

// excerpt returns the start of what a service said, without the parts of the
// target that it repeated: error pages often quote the path that was asked for.
func (to Target) excerpt(text string) string {
	secrets := []string{to.URL, to.Secret, to.Recipient}
	if u, err := url.Parse(to.URL); err == nil {
		password, _ := u.User.Password()
		secrets = append(secrets, u.RequestURI(), u.EscapedPath(), u.Path, password)
		query, _ := url.QueryUnescape(u.RawQuery)
		pieces := strings.Join([]string{u.User.Username(), u.EscapedPath(), u.Path, u.RawQuery, query}, "/")
		for piece := range strings.FieldsFuncSeq(pieces, func(r rune) bool { return strings.ContainsRune("/&=:", r) }) {
			if len(piece) >= secretChars {
				secrets = append(secrets, piece)
			}
		}
	}
	for _, secret := range secrets {
		if len(secret) > 1 {
			text = strings.ReplaceAll(text, secret, ellipsis)
		}
	}
	return cut(oneLine(text), excerptChars)
}
