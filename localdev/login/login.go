// Package login signs a person in to a Perch from the command line, through a
// browser on this machine or with a code on another, and signs them out. Using
// and renewing the tokens is left to package client.
package login

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"

	"perch/localdev/client"
	"perch/localdev/client/retry"
	"perch/localdev/config"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// patience is how long a person has to allow the sign-in.
const patience = 10 * time.Minute

var errNoAnswer = errors.New("nobody allowed the sign-in within 10 minutes; run `perch login` again")

// Options say where to sign in, and how.
type Options struct {
	// URL is the Perch's base.
	URL string
	// Machine tells this login from the person's others, on their page.
	Machine string
	// WithCode is for a person whose browser cannot reach this machine.
	WithCode bool
	// Open, unless nil, shows an address in a browser. It must not block.
	Open func(address string)
	// Out takes the instructions for the person.
	Out io.Writer
}

// attempt is one sign-in under way.
type attempt struct {
	Options
	perch *client.Client
}

// SignIn waits for the person to allow this machine, and saves the login in
// place of an earlier one, which it ends.
func SignIn(ctx context.Context, file config.LoginFile, o Options) error {
	a := attempt{Options: o, perch: client.New(o.URL, "")}
	if err := a.checkServer(ctx); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, a.perch.HTTP), patience)
	defer cancel()
	obtain := a.byBrowser
	if o.WithCode {
		obtain = a.byCode
	}
	token, err := obtain(waiting)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return errors.New("the sign-in was interrupted")
	case errors.Is(err, context.DeadlineExceeded):
		return errNoAnswer
	default:
		return err
	}
	earlier, err := replace(ctx, file, a.perch.LoginOf(token))
	if err != nil {
		return err
	}
	if err := revoke(ctx, earlier); err != nil {
		fmt.Fprintf(o.Out, "This machine's earlier sign-in was not ended (%v). Revoke it in the dashboard.\n", err)
	}
	return nil
}

// SignOut forgets a login, and ends it at its Perch. It reports false if there
// was none. The tokens are forgotten even if Perch cannot be told.
func SignOut(ctx context.Context, file config.LoginFile, baseURL string) (wasSignedIn bool, err error) {
	if !file.Exists() {
		return false, nil
	}
	earlier, err := replace(ctx, file, config.Login{URL: baseURL, SignedOut: true})
	if err != nil {
		return false, err
	}
	if err := revoke(ctx, earlier); err != nil {
		return true, fmt.Errorf("the tokens are gone from this machine, but Perch was not told, so revoke them in its dashboard: %w", err)
	}
	return !earlier.SignedOut, nil
}

func replace(ctx context.Context, file config.LoginFile, next config.Login) (earlier config.Login, err error) {
	err = file.Locked(ctx, func() error {
		earlier, _ = file.Read() // a missing or damaged one has nothing to end
		return file.Write(next)
	})
	return earlier, err
}

func revoke(ctx context.Context, login config.Login) error {
	if login.RefreshToken == "" {
		return nil
	}
	perch := client.New(login.URL, "")
	form := url.Values{"client_id": {vocab.LoginClientID}, "token": {login.RefreshToken}}
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	return retry.Brief.Do(ctx, retry.Passing, func() error {
		reply, err := perch.Exchange(ctx, http.MethodPost, v1.RevokePath, header, []byte(form.Encode()))
		if err == nil && reply.Status != http.StatusOK {
			return perch.Refusal(reply)
		}
		return err
	})
}

// checkServer finds a wrong address before the person is sent to it.
func (a attempt) checkServer(ctx context.Context) error {
	reply, err := a.perch.Exchange(ctx, http.MethodGet, v1.ServerMetadataPath, nil, nil)
	if err != nil {
		return err
	}
	var server v1.ServerMetadata
	switch {
	case reply.Status >= http.StatusInternalServerError || reply.Status == http.StatusForbidden:
		return a.perch.Refusal(reply)
	case json.Unmarshal(reply.Body, &server) != nil || server.TokenEndpoint != server.Issuer+v1.TokenPath:
		return fmt.Errorf("%s is not a Perch that people can sign in to: check the address, or have its admin upgrade it", a.URL)
	case server.Issuer != a.URL:
		return fmt.Errorf("that Perch's address is %q: sign in with that one", text.Chars(server.Issuer, 200))
	}
	return nil
}

func (a attempt) machine() oauth2.AuthCodeOption { return oauth2.SetAuthURLParam("machine", a.Machine) }

// byCode is the device grant of RFC 8628.
func (a attempt) byCode(ctx context.Context) (*oauth2.Token, error) {
	endpoints := a.perch.OAuth()
	device, err := endpoints.DeviceAuth(ctx, a.machine())
	if err != nil {
		return nil, a.perch.OAuthFailure(err)
	}
	// The address is made here, so that a server cannot have another kind of link opened.
	address := a.URL + v1.DevicePath + "?" + url.Values{"user_code": {device.UserCode}}.Encode()
	fmt.Fprintf(a.Out, "Open this address on any device, and check that it shows the code %s:\n\n  %s\n\nWaiting for you to allow it…\n", url.QueryEscape(device.UserCode), address)
	if a.Open != nil {
		a.Open(address)
	}
	var token *oauth2.Token
	// A wait of minutes outlasts a dropped connection or a restart of Perch.
	err = retry.Policy{MaxPause: time.Second}.Do(ctx, func(err error) bool {
		return retry.Passing(err) && !errors.Is(err, context.DeadlineExceeded)
	}, func() error {
		if token, err = endpoints.DeviceAccessToken(ctx, device); err != nil {
			return a.perch.OAuthFailure(err)
		}
		return nil
	})
	return token, err
}
