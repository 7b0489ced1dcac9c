package cli

// KnowledgeCommands are the commands of one subject.
type KnowledgeCommands struct{}
