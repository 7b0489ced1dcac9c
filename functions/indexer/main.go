// The indexer function embeds and compacts search snapshots.
package main

import "perch/functions/host"

func main() { host.Run("indexer") }
