package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"

	"perch/shared/base/text"
)

// outcome is what came of the browser's return.
type outcome struct {
	token *oauth2.Token
	err   error
}

// byBrowser is the authorization code grant, with a redirect to loopback (RFC 8252).
func (a attempt) byBrowser(ctx context.Context) (*oauth2.Token, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for the browser (--no-browser needs no port): %w", err)
	}
	endpoints := a.perch.OAuth()
	endpoints.RedirectURL = "http://" + listener.Addr().String() + "/callback"
	state, verifier := rand.Text(), oauth2.GenerateVerifier()

	outcomes := make(chan outcome, 1)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /callback", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// Any page can send a browser here, so a stray request must not end the wait.
		if r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the sign-in that perch is waiting for: its state differs.", http.StatusBadRequest)
			return
		}
		token, err := a.redeem(ctx, endpoints, r.URL.Query(), verifier)
		if err != nil {
			http.Error(w, "perch is not signed in: "+err.Error(), http.StatusBadRequest)
		} else {
			fmt.Fprintln(w, "perch is signed in. You can close this tab and go back to the terminal.")
		}
		select {
		case outcomes <- outcome{token: token, err: err}:
		default: // the page was reloaded
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it ends with Shutdown
	defer func() {
		// A browser's spare connections would hold Shutdown up for seconds.
		grace, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
		defer cancel()
		_ = server.Shutdown(grace)
	}()

	address := endpoints.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), a.machine())
	fmt.Fprintf(a.Out, "Allow the sign-in in your browser. If none opens, use this address, or run this again with --no-browser:\n\n  %s\n\n", address)
	if a.Open != nil {
		a.Open(address)
	}
	select {
	case result := <-outcomes:
		return result.token, result.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// redeem trades the answer that the browser brought for tokens.
func (a attempt) redeem(ctx context.Context, endpoints *oauth2.Config, answer url.Values, verifier string) (*oauth2.Token, error) {
	switch {
	case answer.Get("iss") != a.URL:
		return nil, fmt.Errorf("the answer's issuer is %q, and not %s", text.Chars(answer.Get("iss"), 200), a.URL)
	case answer.Get("error") == "access_denied":
		return nil, errors.New("the sign-in was denied")
	case answer.Has("error"):
		return nil, fmt.Errorf("the sign-in was refused: %q", answer.Get("error_description"))
	}
	token, err := endpoints.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(verifier))
	if err != nil {
		return nil, a.perch.OAuthFailure(err)
	}
	return token, nil
}
