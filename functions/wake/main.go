// The wake function starts a job early when work is written for it.
package main

import "perch/functions/host"

func main() { host.Wake() }
