package app

type catalogParts struct{}

func (a *App) wireCatalog() error { return nil }
