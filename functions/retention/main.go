// The retention function deletes old history.
package main

import "perch/functions/host"

func main() { host.Run("retention") }
