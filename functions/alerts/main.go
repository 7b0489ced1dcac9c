// The alerts function applies changes to summaries and rules, and delivers alerts.
package main

import (
	"perch/functions/host"
	"perch/functions/host/mail"
	"perch/functions/host/sealingkey"
	"perch/shared/app"
)

func main() { host.Run((*app.App).AlertsJob, sealingkey.Use, mail.Use) }
