// The silence function marks runs that have passed their deadline.
package main

import (
	"perch/functions/host"
	"perch/shared/app"
)

func main() { host.Run((*app.App).SilenceJob) }
