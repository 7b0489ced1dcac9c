package cli

// CatalogCommands are the commands of one subject.
type CatalogCommands struct{}
