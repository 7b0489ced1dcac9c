// The mcp function serves /mcp.
package main

import (
	"net/http"

	"perch/functions/host"
	"perch/shared/app"
)

func main() { host.Serve(func(a *app.App) (http.Handler, error) { return a.MCP(), nil }) }
