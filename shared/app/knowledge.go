package app

type knowledgeParts struct{}

func (a *App) wireKnowledge() error { return nil }
