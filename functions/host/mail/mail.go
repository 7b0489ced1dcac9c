// Package mail lets a function send e-mail through SES.
package mail

import (
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sesv2"

	"perch/shared/alert/channel/ses"
	"perch/shared/app"
)

// Use is a host.Service. An SMTP server in the settings goes before SES.
func Use(o *app.Options, account aws.Config) {
	if o.Settings.MailFrom != "" && o.Settings.SMTPURL == "" {
		o.Mailer = ses.New(sesv2.NewFromConfig(account), o.Settings.MailFrom)
	}
}
