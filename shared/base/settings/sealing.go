package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// minDistinct refuses a key such as a row of zeros. A random one, even in hex, has more.
const minDistinct = 8

// CheckSealingKey says why text cannot be a sealing key, without repeating it.
func CheckSealingKey(key string) error {
	switch {
	case strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("has a space, a line break or a character that is not ASCII")
	case len(key) < MinKeyLength:
		return fmt.Errorf("has %d characters, and needs at least %d", len(key), MinKeyLength)
	case len(slices.Compact(slices.Sorted(slices.Values([]byte(key))))) < minDistinct:
		return errors.New("repeats a few characters, so it is easy to guess")
	}
	return nil
}

func (r *reader) sealingKeys() []string {
	list := r.text("PERCH_SEALING_KEY", "")
	if list == "" {
		return nil
	}
	keys := strings.Split(list, ",")
	for i := range keys {
		keys[i] = strings.TrimSpace(keys[i])
		name := "PERCH_SEALING_KEY"
		if len(keys) > 1 {
			name = fmt.Sprintf("key %d of the %d in PERCH_SEALING_KEY", i+1, len(keys))
		}
		if err := CheckSealingKey(keys[i]); err != nil {
			r.refuse("%s %v; make one with: openssl rand -base64 32", name, err)
		}
	}
	return keys
}
