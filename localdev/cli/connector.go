package cli

// ConnectorCommands are the commands of one subject.
type ConnectorCommands struct{}
