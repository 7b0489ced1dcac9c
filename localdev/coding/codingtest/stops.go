package codingtest

// Stop is what a stop does to a client whose model keeps trying commands. In no client does one of them start.
type Stop struct {
	// Client is its name in `perch setup`.
	Client, Title string
	// Effect says how the client is held back.
	Effect string
	// AfterReply and AfterCommand count the model calls that follow a stop
	// which came while the model was replying, and while a command ran.
	AfterReply, AfterCommand int
}

// Stops is what the test of the real clients expects. The table in docs/security.md is made from it.
var Stops = []Stop{
	{Client: "claude", Title: "Claude Code", Effect: "The turn ends before the next tool call, or after the one that runs", AfterReply: 0, AfterCommand: 0},
	{Client: "codex", Title: "Codex", Effect: "Each tool call is refused, and Perch interrupts the turn", AfterReply: 0, AfterCommand: 0},
	{Client: "gemini", Title: "Gemini CLI", Effect: "The turn ends at the next tool call or model call", AfterReply: 0, AfterCommand: 0},
	{Client: "opencode", Title: "opencode", Effect: "Each tool call is refused, and the turn ends before the next model call", AfterReply: 0, AfterCommand: 0},
	{Client: "copilot", Title: "Copilot CLI", Effect: "Each tool call is refused, and the turn ends at the next shell command", AfterReply: 0, AfterCommand: 1},
}
