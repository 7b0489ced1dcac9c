// The indexer function embeds and compacts search snapshots.
package main

import (
	"perch/functions/host"
	"perch/functions/host/bucket"
	"perch/functions/host/model"
	"perch/shared/app"
)

func main() { host.Run((*app.App).IndexerJob, bucket.Use, model.Use) }
