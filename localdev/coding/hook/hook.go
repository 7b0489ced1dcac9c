package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"path"
	"strings"

	"perch/localdev/coding"
	v1 "perch/shared/api/v1"
	"perch/shared/base/text"
)

// Invocation is one run of the hook command.
type Invocation struct {
	// Client is one of coding.HookNames.
	Client string
	// Args follow it in the command line.
	Args   []string
	Getenv func(string) string
	// Ancestors is that of coding.Input.
	Ancestors func() []coding.Process
	// Settings reads the user's settings for a project. What it returns holds even with an error.
	Settings func(project string) (Settings, error)
}

// Settings is what the user has chosen, and how they are signed in.
type Settings struct {
	// Agent, unless empty, names the sessions' agent.
	Agent                       string
	RecordPrompts, RecordOutput bool
	// Login is nil for a key.
	Login     Login
	SignedOut bool
}

// Destination tells apart the Perches that sessions' environments name, so
// that one session's events never leave with another's sender.
func Destination(getenv func(string) string) string {
	return strings.Join([]string{getenv("PERCH_URL"), getenv("PERCH_API_KEY"), getenv("MCPOLLY_URL"), getenv("MCPOLLY_API_KEY")}, "\n")
}

// Handle spools the reports for one event, and returns what to print for the
// client. The answer holds even when there is an error.
func (s *Store) Handle(in Invocation, input io.Reader) (answer []byte, err error) {
	client, e, err := parse(in, input)
	if err != nil {
		return client.Reply(e, coding.Verdict{}), errors.Join(err, s.Unreadable(err))
	}
	// All that takes time for a large input is done before the lock.
	project := e.Dir
	settings, settingsErr := in.Settings(project) // a mistake in a file is no reason to lose events
	if settings.SignedOut {                       // so that no later sign-in sends what happened meanwhile
		return client.Reply(e, coding.Verdict{}), settingsErr
	}
	kept := keep(e, project, settings)
	denial, warning := "", ""
	err = s.locked(func() error {
		now, path := s.now(), s.sessionPath(e.Session)
		session := load[session](path)
		if session.ID == "" {
			session = in.begin(e, project, settings.Agent)
		}
		if client.Gates(e.Kind) && session.Stop != "" {
			denial = session.Stop + " Do not try other tools: tell the user, whose next prompt lets you go on."
		}
		if !session.listensTo(in.Client, now) {
			return nil
		}
		if session.mayWarn(e, now) {
			warning = s.credentialWarning(Destination(in.Getenv), settings.Login, now)
		}
		if warning != "" {
			session.Warned = now
		}
		step := step{session: &session, event: e, kept: kept, now: now}
		step.joined, err = s.track(&session, e, kept.hash, now)
		step.apply()
		return errors.Join(err, save(path, session), s.enqueue(Destination(in.Getenv), session.ID, step.reports))
	})
	if warning != "" {
		return client.Reply(e, coding.Verdict{Warning: "Perch: " + warning}), errors.Join(settingsErr, err)
	}
	return client.Reply(e, coding.Verdict{Stop: denial}), errors.Join(settingsErr, err)
}

func (in Invocation) begin(e coding.Event, project, name string) session {
	s := session{ID: e.Session, Project: project, Agent: cmp.Or(strings.TrimSpace(name), folderName(project), in.Client), RunID: e.Session}
	if id, name, run := in.Getenv("PERCH_AGENT_ID"), in.Getenv("PERCH_AGENT_NAME"), in.Getenv("PERCH_RUN_ID"); id+name != "" && run != "" {
		s.Wrapped, s.Agent, s.AgentID, s.RunID = true, name, id, run
	}
	s.Headless = e.Unattended
	return s
}

// folderName is the last part of a path from any system, or "" if it has none.
func folderName(dir string) string {
	name := strings.TrimSpace(path.Base(strings.ReplaceAll(dir, `\`, "/")))
	if name == "." || name == "/" {
		return ""
	}
	return text.FirstChars(name, maxName)
}

// Enqueue leaves reports of no session for a sender to deliver.
func (s *Store) Enqueue(destination string, reports []v1.Report) error {
	return s.locked(func() error { return s.enqueue(destination, "", reports) })
}

func (s *Store) enqueue(destination, session string, reports []v1.Report) error {
	var lines bytes.Buffer
	for _, report := range reports {
		if err := json.NewEncoder(&lines).Encode(spooled{session, report}); err != nil {
			return err
		}
	}
	dropped, err := s.spool(destination).add(lines.Bytes())
	if dropped > 0 {
		err = errors.Join(err, s.lose("the spool was full, so its oldest events went", func(l *losses) { l.Dropped += dropped }))
	}
	return err
}
