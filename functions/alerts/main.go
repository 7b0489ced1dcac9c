// The alerts function applies changes to summaries and rules, and delivers alerts.
package main

import "perch/functions/host"

func main() { host.Run("alerts") }
