package app

func (a *App) wireArchive() error { return nil }
