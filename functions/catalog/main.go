// The catalog function syncs the catalog, and rereads the lists of upstream servers.
package main

import "perch/functions/host"

func main() { host.Run("catalog") }
