// The silence function marks runs that have passed their deadline.
package main

import "perch/functions/host"

func main() { host.Run("silence") }
