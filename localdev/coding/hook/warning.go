package hook

import (
	"cmp"
	"path/filepath"
	"time"

	"perch/localdev/coding"
)

const (
	// refusalFile holds why Perch refused the credential, until a sender is accepted again.
	refusalFile = "refusal"
	warnEvery   = time.Hour
)

// Login is what `perch login` left. Each method returns what to tell its person, or "".
type Login interface {
	Ended() string
	Lapsing(now time.Time) string
}

// mayWarn reports whether an event is a moment to tell the session's person of trouble.
func (s *step) mayWarn(e coding.Event) bool {
	return (e.Kind == coding.SessionStart || e.Kind == coding.Prompt) && s.now.Sub(s.Warned) >= warnEvery
}

// warn returns the warning for a trouble, or "" for none.
func (s *step) warn(trouble string) string {
	if trouble == "" {
		return ""
	}
	s.Warned = s.now
	return "Perch: " + trouble
}

// credentialWarning says that the credential has died or soon will, or is "".
func (s *Store) credentialWarning(destination string, login Login, now time.Time) string {
	if login != nil {
		return cmp.Or(login.Ended(), login.Lapsing(now))
	}
	return load[string](filepath.Join(s.spool(destination).dir, refusalFile))
}
