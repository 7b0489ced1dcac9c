package app

import (
	"net/http"

	"perch/web"
)

func (a *App) dashboard() (http.Handler, error) {
	config := web.Config{Access: a.Access, PublicURL: a.Settings.PublicURL, Notice: a.Notice, Now: a.Now, Log: a.Log}
	return web.New(config, append(a.Pages, web.Settings(a.Access))...)
}
