package app

import "perch/shared/embed"

// EmbedOptions is what a host supplies for embedding.
type EmbedOptions struct {
	// Embedder is nil to use the one that the settings name.
	Embedder embed.Embedder
}

type embedParts struct{}

func (a *App) wireEmbed() error { return nil }
