// The retention function deletes old history.
package main

import (
	"perch/functions/host"
	"perch/functions/host/bucket"
	"perch/shared/app"
)

func main() { host.Run((*app.App).RetentionJob, bucket.Use) }
