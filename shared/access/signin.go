package access

import (
	"context"
	"crypto/subtle"
	"fmt"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/store/table"
)

// SignInLasts is how long a person stays signed in to the dashboard.
const SignInLasts = 7 * 24 * time.Hour

// A sign-in is a random token, stored as its hash. Unlike a signed cookie it
// can be ended, and nothing in the table or a backup is enough to forge one.
type signIn struct {
	KeyHash string    `json:"key_hash"`
	Until   time.Time `json:"until"`
}

func signInAt(token string) table.Key {
	return table.Key{PK: "SIGNIN#" + text.SHA256(token), SK: "SIGNIN"}
}

// SignIn trades a viewer or admin key for a token to keep in a cookie.
func (s *Service) SignIn(ctx context.Context, secret string) (token string, err error) {
	proof := KeyProof(secret)
	if _, err := s.Authenticate(ctx, proof, View); err != nil {
		return "", err
	}
	token = randomText()
	record := signIn{KeyHash: text.SHA256(proof.Secret), Until: s.now().Add(SignInLasts)}
	item := table.Item{Key: signInAt(token), Expires: record.Until}
	if err := s.table.Write(ctx, table.Put(item.With(record))); err != nil {
		return "", fmt.Errorf("store sign-in: %w", err)
	}
	return token, nil
}

var errSignIn = fault.Unauthenticated("Sign in to continue")

// signedInWith returns the hash of the key that a sign-in was made with, until
// the sign-in has run out or been ended.
func (s *Service) signedInWith(ctx context.Context, token string) (string, error) {
	if token == "" {
		return "", errSignIn
	}
	record, _, err := table.Load[signIn](ctx, s.table, signInAt(token))
	if err != nil {
		return "", fmt.Errorf("load sign-in: %w", err)
	}
	if !s.now().Before(record.Until) {
		return "", errSignIn
	}
	return record.KeyHash, nil
}

// SignOut ends a sign-in everywhere at once.
func (s *Service) SignOut(ctx context.Context, token string) error {
	return s.table.Write(ctx, table.Remove(signInAt(token)))
}

// XSRF is the value that the forms of a sign-in must send back. Another site
// cannot work it out, and every instance can.
func XSRF(token string) string { return table.Hash("xsrf", token) }

// ValidXSRF reports whether a form sent the value of this sign-in.
func ValidXSRF(token, sent string) bool {
	return subtle.ConstantTimeCompare([]byte(XSRF(token)), []byte(sent)) == 1
}
