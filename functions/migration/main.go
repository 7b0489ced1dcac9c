// The migration function brings records up to the current format.
package main

import (
	"perch/functions/host"
	"perch/functions/host/sealingkey"
	"perch/shared/app"
)

func main() { host.Run((*app.App).MigrationJob, sealingkey.Use) }
