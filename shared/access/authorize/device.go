package authorize

import (
	"context"
	"crypto/rand"
	"fmt"
	"math/big"
	"strings"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/store/table"
)

const (
	// DeviceCodeLasts is how long a person has to answer a device's request.
	DeviceCodeLasts = 10 * time.Minute
	// userCodeLetters has no vowel, so that no code is a word, and no two letters that look alike.
	userCodeLetters = "BCDFGHJKLMNPQRSTVWXZ"
	userCodeLength  = 8
)

// guessRate keeps a member from finding the code of another's machine, and joining it to their own workspace.
var guessRate = access.Rate{Name: "user-code", Window: time.Minute, PerSender: 30}

// Device is the request of a client that no browser can return to (RFC 8628).
type Device struct {
	Client Client `json:"client"`
	// UserCode is what the person sees on both screens.
	UserCode string `json:"user_code"`
}

type storedDevice struct {
	Device
	// Hash is that of the device code, which only the client has.
	Hash  string    `json:"hash"`
	Until time.Time `json:"until"`
	// One of these two is set once a person has answered.
	Consent *access.Consent `json:"consent,omitempty"`
	Denied  bool            `json:"denied,omitempty"`
}

// deviceAt takes a user code in any case, and with any spaces or dashes.
func deviceAt(userCode string) table.Key {
	letters := strings.NewReplacer("-", "", " ", "").Replace(strings.ToUpper(userCode))
	return table.Key{PK: "DEVICE#" + letters, SK: "DEVICE"}
}

func newUserCode() string {
	letters := make([]byte, userCodeLength)
	for i := range letters {
		n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(userCodeLetters)))) // the system's reader never fails
		letters[i] = userCodeLetters[n.Int64()]
	}
	return string(letters[:userCodeLength/2]) + "-" + string(letters[userCodeLength/2:])
}

// StartDevice stores a client's request, and returns the codes for the person and for the client.
func (s *Service) StartDevice(ctx context.Context, clientID, machine string) (userCode, deviceCode string, err error) {
	if isDocumentURL(clientID) { // which would let a stranger make Perch fetch an address
		return "", "", Refuse(InvalidClient, "The device grant needs a registered client.")
	}
	client, err := s.client(ctx, clientID)
	if err == nil {
		client, err = client.onMachine(machine)
	}
	if err != nil {
		return "", "", err
	}
	err = table.Retry(ctx, func() error { // a conflict is a code that is taken
		userCode = newUserCode()
		deviceCode = userCode + "." + rand.Text() + rand.Text()
		record := storedDevice{Device: Device{Client: client, UserCode: userCode}, Hash: text.SHA256(deviceCode), Until: s.Now().Add(DeviceCodeLasts)}
		item := table.Item{Key: deviceAt(userCode), Expires: record.Until}
		return s.Table.Write(ctx, table.Put(item.With(record)))
	})
	return userCode, deviceCode, err
}

// Device returns the unanswered request with a user code.
func (s *Service) Device(ctx context.Context, by access.Principal, userCode string) (Device, error) {
	record, _, err := s.pendingDevice(ctx, by, userCode)
	return record.Device, err
}

func (s *Service) pendingDevice(ctx context.Context, by access.Principal, userCode string) (storedDevice, table.Item, error) {
	if err := s.Access.LimitPrincipal(ctx, by, guessRate); err != nil {
		return storedDevice{}, table.Item{}, err
	}
	record, item, err := table.Load[storedDevice](ctx, s.Table, deviceAt(userCode))
	if err != nil {
		return record, item, fmt.Errorf("load device code: %w", err)
	}
	if !s.Now().Before(record.Until) || record.Consent != nil || record.Denied {
		return storedDevice{}, item, fault.Invalid("user_code", "That code is wrong, has been used or has expired. Check it, or run perch login again.")
	}
	return record, item, nil
}

// AllowDevice records the consent of by to the request with a user code.
func (s *Service) AllowDevice(ctx context.Context, by access.Principal, userCode string) error {
	return table.Retry(ctx, func() error {
		record, item, err := s.pendingDevice(ctx, by, userCode)
		if err != nil {
			return err
		}
		consent, err := s.Access.Consent(ctx, by, record.Client.ID, record.Client.Label())
		if err != nil {
			return err
		}
		record.Consent = &consent
		entry := by.Audit(s.Now(), "allowed client", consent.ClientName+" (by a code)")
		return s.Table.Write(ctx, append(record.Client.keep(), table.Put(item.With(record)), entry)...)
	})
}

// DenyDevice refuses the request with a user code.
func (s *Service) DenyDevice(ctx context.Context, by access.Principal, userCode string) error {
	return table.Retry(ctx, func() error {
		record, item, err := s.pendingDevice(ctx, by, userCode)
		if err != nil {
			return err
		}
		record.Denied = true
		return s.Table.Write(ctx, table.Put(item.With(record)))
	})
}

// RedeemDevice gives a device code's tokens, once, after a person has allowed it.
func (s *Service) RedeemDevice(ctx context.Context, clientID, deviceCode string) (tokens access.Tokens, err error) {
	userCode, _, _ := strings.Cut(deviceCode, ".")
	err = table.Retry(ctx, func() error {
		record, item, err := table.Load[storedDevice](ctx, s.Table, deviceAt(userCode))
		switch {
		case err != nil:
			return fmt.Errorf("load device code: %w", err)
		case record.Hash != text.SHA256(deviceCode) || record.Client.ID != clientID:
			return Refuse(InvalidGrant, "This device code has been used, has expired or is not this client's.")
		case !s.Now().Before(record.Until):
			return Refuse(ExpiredToken, "Nobody allowed the sign-in before its code expired.")
		case record.Denied:
			return Refuse(AccessDenied, "The sign-in was denied.")
		case record.Consent == nil:
			return Refuse(AuthorizationPending, "Nobody has answered yet.")
		}
		var grant table.Op
		if tokens, grant, err = s.Access.NewGrant(ctx, *record.Consent); err != nil {
			return asInvalidGrant(err)
		}
		return s.Table.Write(ctx, table.Delete(item), grant)
	})
	return tokens, err
}
