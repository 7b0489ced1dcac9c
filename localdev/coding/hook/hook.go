package hook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"perch/localdev/coding"
	"perch/localdev/origin"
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
	// Settings reads the user's settings for a folder. What it returns holds even with an error.
	Settings func(dir string) (Settings, error)
	// StartHold starts the same hook with coding.HoldArg and an input, in a process that outlives this one.
	StartHold func(input []byte) error
}

// Settings is what the user has chosen, how they are signed in, and where a session is.
type Settings struct {
	// Place has the agent that the user named, if they did.
	Place                       origin.Place
	RecordPrompts, RecordOutput bool
	// Login is nil for a key.
	Login     Login
	SignedOut bool
	// Ask is nil if no Perch is known.
	Ask Ask
	// Inbox is nil unless the user has chosen to answer their clients' dialogs in this Perch.
	Inbox Inbox
}

// Destination tells apart the Perches that sessions' environments name, so
// that one session's events never leave with another's sender.
func Destination(getenv func(string) string) string {
	return strings.Join([]string{getenv("PERCH_URL"), getenv("PERCH_API_KEY"), getenv("MCPOLLY_URL"), getenv("MCPOLLY_API_KEY")}, "\n")
}

// Handle takes one event: it writes the client's reply as soon as that is
// known, and spools the reports. The reply holds even when there is an error.
func (s *Store) Handle(in Invocation, input io.Reader, reply io.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), s.waits.all)
	defer cancel()
	given, inputErr := parse(in, input, s.waits.input)
	client, e := given.client, given.event
	if inputErr != nil {
		inputErr = errors.Join(inputErr, s.countBadInput(inputErr))
		e = salvage(e)
	}
	answer := func(v coding.Verdict) (written bool) {
		_, err := reply.Write(client.Reply(e, v)) // a client that has gone needs none
		return err == nil
	}
	if e.Kind == "" || e.Session == "" {
		answer(coding.Verdict{})
		return inputErr
	}

	// All that takes time is done before the lock, on the session as it was.
	known := load[session](s.sessionPath(e.Session))
	if known.Root != "" {
		e.Session = known.Root
		known = load[session](s.sessionPath(e.Session))
	}
	settings, settingsErr := in.Settings(cmp.Or(known.Project, e.Dir)) // a mistake in a file is no reason to lose events
	// Some commands of a client end a session that never began. Nothing is kept
	// of one that is signed out, so that no later sign-in sends what happened meanwhile.
	if settings.SignedOut || known.ID == "" && e.Kind == coding.SessionEnd {
		answer(coding.Verdict{})
		return errors.Join(inputErr, settingsErr)
	}
	if known.ID == "" {
		known = in.begin(e, cmp.Or(settings.Place.Agent, client.Name()))
	}
	destination := Destination(in.Getenv)
	var heard stopAnswer
	if client.Gates(e.Kind) || e.Kind == coding.Prompt {
		heard = s.askBriefly(ctx, destination, known, settings.Ask)
	}
	known.Instance = cmp.Or(e.Instance, known.Instance)
	known.watch(e)
	news, kept := known.readNews(client), keep(e, known.Project, settings)

	var attaches bool
	interruption, err := s.update(ctx, destination, known, func(step *step) {
		var verdict coding.Verdict
		var messages []v1.Message
		step.hear(heard)
		if step.listensTo(strings.Join(append([]string{in.Client}, in.Args...), " "), client.Name(), step.now) {
			step.Sender, step.Origin, step.RecordOutput = client.Name(), settings.Place.Origin, settings.RecordOutput
			step.Origin.Client = client.Program()
			verdict.Stop, messages = step.takeHook(client, e, kept, news)
			if len(messages) == 0 {
				verdict.Context = step.takeKnownFix(client, e)
			}
			attaches = e.Dialog != nil && client.Attaches() && step.Instance.Socket != "" && step.relays(settings)
			if verdict.Stop == "" && step.mayWarn(e) {
				verdict.Warning = step.warn(s.credentialWarning(destination, settings.Login, step.now))
			}
		} else if client.Gates(e.Kind) && !step.liftedBy(e) {
			verdict.Stop = step.refusal(e.Kind)
		}
		if answer(withMessages(verdict, messages)) {
			step.shown(messages)
		}
	})
	if err != nil {
		err = errors.Join(err, s.Exceeded(err))
	}
	if e.Nests && err == nil {
		err = save(s.sessionPath(e.Subagent), session{Root: e.Session})
	}
	if attaches && err == nil {
		err = in.StartHold(text.MustJSON(given.fields))
	}
	interruption.carryOut(ctx)
	return errors.Join(inputErr, settingsErr, err)
}

// salvage makes what it can of an event that was not read whole, so that a stop still holds.
func salvage(e coding.Event) coding.Event {
	if len(e.Session) > maxName {
		e.Session = ""
	}
	if e.Kind == "" && e.Call.Tool != "" {
		e.Kind = coding.BeforeCall
	}
	for _, name := range []*string{&e.Call.Tool, &e.Subagent, &e.SubagentType} {
		*name = text.FirstBytes(*name, maxName)
	}
	return e
}

func (in Invocation) begin(e coding.Event, agent string) session {
	s := session{ID: e.Session, Project: e.Dir, Agent: agent, RunID: e.Session}
	if id, name, run := in.Getenv("PERCH_AGENT_ID"), in.Getenv("PERCH_AGENT_NAME"), in.Getenv("PERCH_RUN_ID"); id+name != "" && run != "" {
		s.Wrapped, s.Agent, s.AgentID, s.RunID = true, name, id, run
	}
	return s
}

// update changes a session as it now is, and spools the reports that follow.
// Without the lock it still runs change, on the session as it is known, and stores nothing.
func (s *Store) update(ctx context.Context, destination string, known session, change func(*step)) (interruption, error) {
	unlock, err := s.lock(ctx)
	path := s.sessionPath(known.ID)
	current := load[session](path)
	if current.ID == "" {
		current = known
	}
	step := step{session: &current, now: s.now(), notes: &noteFile{path: s.notesPath()}, stored: err == nil}
	change(&step)
	if err != nil {
		return interruption{}, err
	}
	due := step.claimInterruption()
	err = errors.Join(save(path, current), step.notes.save(step.now), s.enqueue(destination, current.ID, step.reports))
	if current.worthFollowing() {
		err = errors.Join(err, s.spool(destination).follow(current.ID))
	}
	return due, errors.Join(err, unlock())
}

// Enqueue leaves reports of no session for a sender to deliver.
func (s *Store) Enqueue(destination string, reports []v1.Report) error {
	return s.locked(func() error { return s.enqueue(destination, "", reports) })
}

func (s *Store) enqueue(destination, session string, reports []v1.Report) error {
	if len(reports) == 0 {
		return nil
	}
	var lines bytes.Buffer
	for _, report := range reports {
		if err := json.NewEncoder(&lines).Encode(spooled{session, report}); err != nil {
			return err
		}
	}
	dropped, err := s.spool(destination).add(lines.Bytes())
	if dropped > 0 {
		err = errors.Join(err, s.lose(losses{Dropped: dropped}, "the spool was full, so its oldest events went"))
	}
	return err
}

// bounded drops the entry that at gives the earliest time, if a map has more than limit.
func bounded[V any](entries map[string]V, limit int, at func(V) time.Time) {
	if len(entries) <= limit {
		return
	}
	oldest, found := "", false
	for key, entry := range entries {
		if !found || at(entry).Before(at(entries[oldest])) {
			oldest, found = key, true
		}
	}
	delete(entries, oldest)
}

// put sets an entry of a map that may be nil.
func put[V any](entries *map[string]V, key string, value V) {
	if *entries == nil {
		*entries = map[string]V{}
	}
	(*entries)[key] = value
}
