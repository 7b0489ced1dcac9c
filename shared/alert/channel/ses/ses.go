// Package ses sends alert e-mail through Amazon SES.
package ses

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sesv2"
	"github.com/aws/aws-sdk-go-v2/service/sesv2/types"
	"github.com/aws/smithy-go"

	"perch/shared/alert/channel"
)

// refusals are the errors that last until someone changes the rule or the account.
var refusals = []string{"MessageRejected", "BadRequestException", "MailFromDomainNotVerifiedException", "AccountSuspendedException"}

// Mailer is a channel.Mailer.
type Mailer struct {
	client *sesv2.Client
	from   string
}

// New returns a mailer that sends from an identity which SES has verified.
func New(client *sesv2.Client, from string) *Mailer { return &Mailer{client, from} }

// Mail implements channel.Mailer.
func (m *Mailer) Mail(ctx context.Context, mail channel.Mail) error {
	utf8 := func(text string) *types.Content { return &types.Content{Data: &text, Charset: aws.String("UTF-8")} }
	_, err := m.client.SendEmail(ctx, &sesv2.SendEmailInput{
		FromEmailAddress: &m.from,
		Destination:      &types.Destination{ToAddresses: []string{mail.To}},
		Content: &types.EmailContent{Simple: &types.Message{
			Subject: utf8(mail.Subject),
			Body:    &types.Body{Text: utf8(mail.Text)},
		}},
	}, func(o *sesv2.Options) { o.Retryer = aws.NopRetryer{} }) // history must show each attempt
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return &channel.Failure{
			Reason:    fmt.Sprintf("SES: %s: %s", refusal.ErrorCode(), refusal.ErrorMessage()),
			Permanent: slices.Contains(refusals, refusal.ErrorCode()),
		}
	}
	return err
}
