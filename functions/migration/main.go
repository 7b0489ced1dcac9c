// The migration function brings records up to the current format.
package main

import "perch/functions/host"

func main() { host.Run("migration") }
