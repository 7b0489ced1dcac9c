// The catalog function syncs the catalog, and rereads the lists of upstream servers.
package main

import (
	"perch/functions/host"
	"perch/functions/host/bucket"
	"perch/functions/host/model"
	"perch/functions/host/sealingkey"
	"perch/shared/app"
)

func main() { host.Run((*app.App).CatalogJob, bucket.Use, model.Use, sealingkey.Use) }
