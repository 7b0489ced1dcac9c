// Package ses sends alert e-mail through Amazon SES.
package ses

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sesv2"
	"github.com/aws/aws-sdk-go-v2/service/sesv2/types"
	"github.com/aws/smithy-go"

	"perch/shared/alert/channel"
)

// denied is what to do when IAM refuses the call. SES's message names the resource.
const denied = "allow ses:SendEmail on this resource, in the function's role and in any policy of the organization"

// remedies has the errors that last until someone changes the rule or the account, and what to change.
var remedies = map[string]string{
	"AccessDenied":                       denied,
	"AccessDeniedException":              denied,
	"AccountSuspendedException":          "ask AWS to restore the account's sending",
	"BadRequestException":                "check the recipient, and the sender in MailFrom",
	"MailFromDomainNotVerifiedException": "verify the sender's MAIL FROM domain in SES",
	"MessageRejected":                    "verify the sender in SES and, while the account is in its sandbox, the recipient too",
	"NotFoundException":                  "create the sender's configuration set, or take it off the identity",
	"SendingPausedException":             "turn sending on again in SES",
}

// simulator is SES's own address for tests. It works in the sandbox, and its mail goes nowhere.
const simulator = "success@simulator.amazonses.com"

// Mailer is a channel.Mailer.
type Mailer struct {
	// send stands for the client, with which the dashboard would link every operation of the service.
	send func(context.Context, *sesv2.SendEmailInput, ...func(*sesv2.Options)) (*sesv2.SendEmailOutput, error)
	from string
}

// New returns a mailer that sends from an identity which SES has verified.
func New(client *sesv2.Client, from string) *Mailer {
	return &Mailer{send: client.SendEmail, from: from}
}

// Mail implements channel.Mailer.
func (m *Mailer) Mail(ctx context.Context, mail channel.Mail) error {
	utf8 := func(text string) *types.Content { return &types.Content{Data: &text, Charset: aws.String("UTF-8")} }
	_, err := m.send(ctx, &sesv2.SendEmailInput{
		FromEmailAddress: &m.from,
		Destination:      &types.Destination{ToAddresses: []string{mail.To}},
		Content: &types.EmailContent{Simple: &types.Message{
			Subject: utf8(mail.Subject),
			Body:    &types.Body{Text: utf8(mail.Text)},
		}},
	}, func(o *sesv2.Options) { o.Retryer = aws.NopRetryer{} }) // history must show each attempt
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return err
	}
	remedy, permanent := remedies[refusal.ErrorCode()]
	reason := fmt.Sprintf("SES: %s: %s", refusal.ErrorCode(), refusal.ErrorMessage())
	if permanent {
		reason += " (" + remedy + ")"
	}
	return &channel.Failure{Reason: reason, Permanent: permanent}
}

// Check implements channel.Mailer. Only a real send meets every permission that an alert needs.
func (m *Mailer) Check(ctx context.Context) error {
	return m.Mail(ctx, channel.Mail{To: simulator, Subject: "perch status", Text: "This checks that Perch can send mail."})
}
