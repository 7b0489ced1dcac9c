// The dashboard function serves the pages.
package main

import (
	"net/http"

	"perch/functions/host"
	"perch/functions/host/bucket"
	"perch/functions/host/mail"
	"perch/functions/host/model"
	"perch/functions/host/sealingkey"
	"perch/shared/app"
	"perch/shared/app/face/webface"
)

func main() { host.Serve(handler, bucket.Use, model.Use, sealingkey.Use, mail.Use) }

func handler(a *app.App) (http.Handler, error) { return webface.Handler(a, webface.Sections(a)) }
