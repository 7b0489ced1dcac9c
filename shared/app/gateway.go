package app

type gatewayParts struct{}

func (a *App) wireGateway() error { return nil }
