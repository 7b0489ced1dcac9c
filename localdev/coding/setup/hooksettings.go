package setup

import (
	"perch/localdev/coding"
	"perch/localdev/coding/hook"
	"perch/localdev/config"
)

// HookInvocation is a run of a client's hook, with the settings on this machine.
func HookInvocation(client string, dirs config.Dirs, getenv func(string) string) hook.Invocation {
	read := func(project string) (hook.Settings, error) {
		saved, err := config.Load(dirs, project)
		settings := hook.Settings{Agent: saved.Agent, RecordPrompts: saved.Hooks.RecordPrompts, RecordOutput: saved.Hooks.RecordOutput}
		endpoint, _ := saved.Resolve(getenv, dirs, config.AsAgent) // the sender reports a failure
		login := endpoint.SavedLogin()
		settings.SignedOut = login.SignedOut
		if login.URL != "" {
			settings.Login = login
		}
		return settings, err
	}
	return hook.Invocation{Client: client, Getenv: getenv, Ancestors: coding.Ancestors, Settings: read}
}
