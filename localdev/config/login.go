package config

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"perch/shared/base/text"
	"perch/shared/fleet/vocab"
)

// Login is what `perch login` keeps of one Perch.
type Login struct {
	URL          string `json:"url"`
	AccessToken  string `json:"access_token,omitempty"`
	RefreshToken string `json:"refresh_token,omitempty"`
	// ExpiresAt is when the access token ends, by this machine's clock.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// LapsesAt, unless zero, is when the person must have signed in at the provider again.
	LapsesAt time.Time `json:"lapses_at,omitzero"`
	// RefreshKey is the idempotency key of a refresh that has had no answer.
	RefreshKey string `json:"refresh_key,omitempty"`
	// Refused is why Perch will not renew the tokens.
	Refused string `json:"refused,omitempty"`
	// SignedOut is set by `perch logout`.
	SignedOut bool `json:"signed_out,omitempty"`
}

// Ended says that the login no longer works, and what to do. It is "" while the login may work.
func (l Login) Ended() string {
	switch {
	case l.SignedOut:
		return fmt.Sprintf("You are signed out of %s. Run `perch login` to sign in.", l.URL)
	case l.Refused != "":
		return fmt.Sprintf("Your sign-in to %s has ended: %s Run `perch login` to sign in again.", l.URL, l.Refused)
	}
	return ""
}

// Lapsing says that the login will soon lapse, and what to do. It is usually "".
func (l Login) Lapsing(now time.Time) string {
	if l.LapsesAt.IsZero() || l.LapsesAt.Sub(now) > vocab.WarnOfLapse {
		return ""
	}
	return fmt.Sprintf("Your sign-in to %s lapses at %s. Run `perch login` to renew it.", l.URL, l.LapsesAt.Local().Format("2006-01-02 15:04"))
}

// LoginFile is the path of a Login. It is not among the settings, which people
// copy between machines: Perch takes a refresh token that two machines use for stolen.
type LoginFile string

// LoginFile returns where the login for a base URL is kept, whether or not there is one.
func (d Dirs) LoginFile(baseURL string) LoginFile {
	return LoginFile(filepath.Join(d.State, "logins", text.SHA256(baseURL)[:32]+".json"))
}

// Exists reports whether the user has ever signed in to that Perch here.
func (f LoginFile) Exists() bool {
	_, err := os.Stat(string(f))
	return err == nil
}

// Read needs no lock, since the file is replaced in one step.
func (f LoginFile) Read() (Login, error) {
	var login Login
	data, err := os.ReadFile(string(f))
	if err == nil {
		err = json.Unmarshal(data, &login)
	}
	if err != nil {
		return Login{}, fmt.Errorf("the saved sign-in cannot be read, so run `perch login` again: %w", err)
	}
	return login, nil
}

// Write replaces the login. Call it inside Locked.
func (f LoginFile) Write(login Login) error {
	return WritePrivate(string(f), text.MustJSON(login))
}

// Locked runs change while no other process or goroutine is changing the login.
func (f LoginFile) Locked(ctx context.Context, change func() error) error {
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o700); err != nil {
		return err
	}
	lock := flock.New(string(f) + ".lock")
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return fmt.Errorf("lock the saved sign-in: %w", err)
	}
	return errors.Join(change(), lock.Unlock())
}
