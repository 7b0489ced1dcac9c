package jobstatus

import (
	"context"
	"errors"
	"time"

	"perch/shared/access"
	"perch/shared/base/redact"
	"perch/shared/base/text"
)

// The outcomes of a probe.
const (
	Works   = "works"
	Failing = "failing"
	// Off means that the settings leave the part out.
	Off = "off"
	// Untried means that trying the part would set off work that nobody has asked for.
	Untried = "untried"
)

// A probe's function returns one of these in place of trying its part.
var (
	ErrOff     = errors.New("turned off")
	ErrUntried = errors.New("not tried")
)

const (
	// probeTimeout leaves time to answer the request, and is enough to load the built-in model.
	probeTimeout  = 20 * time.Second
	maxCauseChars = 500
)

// Probe is the outcome of trying a part that Perch depends on.
type Probe struct {
	Outcome string `json:"outcome" enum:"works,failing,off,untried"`
	Cause   string `json:"cause,omitempty" doc:"Why it is failing. Only an admin of the default workspace is told"`
}

// ProbeModel has the embedding model embed one word.
func (s *Service) ProbeModel(ctx context.Context, by access.Principal) Probe {
	return s.probe(ctx, by, "model", s.TryModel)
}

// ProbeMail checks that the mail service would take an alert. Nobody gets mail.
func (s *Service) ProbeMail(ctx context.Context, by access.Principal) Probe {
	return s.probe(ctx, by, "mail", s.TryMail)
}

func (s *Service) probe(ctx context.Context, by access.Principal, part string, try func(context.Context) error) Probe {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := try(ctx)
	switch {
	case err == nil:
		return Probe{Outcome: Works}
	case errors.Is(err, ErrOff):
		return Probe{Outcome: Off}
	case errors.Is(err, ErrUntried):
		return Probe{Outcome: Untried}
	}
	s.Log.WarnContext(ctx, "probe failed", "part", part, "err", causeOf(err))
	if !by.Can(access.Operate) {
		return Probe{Outcome: Failing}
	}
	return Probe{Outcome: Failing, Cause: causeOf(err)}
}

// causeOf is an error as an operator is shown it.
func causeOf(err error) string {
	return text.Chars(text.Squeeze(redact.Text(err.Error())), maxCauseChars)
}
