// The api function serves the REST API, OAuth and the OpenTelemetry intake.
package main

import (
	"net/http"

	"perch/functions/host"
	"perch/shared/app"
)

func main() { host.Serve(func(a *app.App) (http.Handler, error) { return a.API(), nil }) }
