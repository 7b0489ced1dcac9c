package cli

// ArchiveCommands are the commands of one subject.
type ArchiveCommands struct{}
