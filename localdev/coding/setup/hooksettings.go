package setup

import (
	"perch/localdev/client"
	"perch/localdev/coding"
	"perch/localdev/coding/hook"
	"perch/localdev/config"
)

// HookInvocation is a run of a client's hook, with the settings on this machine.
func HookInvocation(name string, dirs config.Dirs, getenv func(string) string) hook.Invocation {
	read := func(dir string) (hook.Settings, error) {
		saved, err := config.Load(dirs, dir)
		if err != nil {
			saved, _ = config.Load(dirs, "") // a project's mistake must not hide the user's Perch, and with it a stop
		}
		settings := hook.Settings{Place: saved.Place(dirs, dir), RecordPrompts: saved.Hooks.RecordPrompts, RecordOutput: saved.Hooks.RecordOutput}
		endpoint, unresolved := saved.Resolve(getenv, dirs, config.AsAgent) // the sender reports a failure
		if unresolved == nil {
			settings.Ask = client.For(endpoint).StopSignal
		}
		// A project can give hooks another PERCH_URL or key, and the user's choice was not for those.
		if unresolved == nil && saved.Hooks.AnswerInPerch && saved.Names(endpoint, dirs) {
			settings.Inbox = client.For(endpoint)
		}
		login := endpoint.SavedLogin()
		settings.SignedOut = login.SignedOut
		if login.URL != "" {
			settings.Login = login
		}
		return settings, err
	}
	return hook.Invocation{Client: name, Getenv: getenv, Ancestors: coding.Ancestors, Settings: read}
}
