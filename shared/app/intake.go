package app

func (a *App) wireIntake() error { return nil }
