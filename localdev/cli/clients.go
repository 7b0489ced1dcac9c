package cli

import "context"

// ClientCommands are the commands of one subject.
type ClientCommands struct{}

func beforeParsing(context.Context, []string, *Env) (status int, handled bool) { return 0, false }
