// The dashboard function serves the pages.
package main

import (
	"perch/functions/host"
	"perch/shared/app"
)

func main() { host.Serve((*app.App).Dashboard) }
