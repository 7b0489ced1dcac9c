// The mcp function serves /mcp.
package main

import (
	"net/http"

	"perch/functions/host"
	"perch/functions/host/bucket"
	"perch/functions/host/model"
	"perch/functions/host/sealingkey"
	"perch/shared/app"
	"perch/shared/app/face/mcpface"
)

func main() { host.Serve(handler, bucket.Use, model.Use, sealingkey.Use) }

func handler(a *app.App) (http.Handler, error) { return mcpface.Handler(a, mcpface.Tools(a)), nil }
