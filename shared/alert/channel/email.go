package channel

import (
	"context"
	"fmt"
	"net/mail"

	"perch/shared/base/fault"
)

var email = Kind{
	Name: "email", Title: "E-mail", ForPeople: true, Mails: true,
	RecipientHint: "an e-mail address",
	check:         checkEmail,
	send:          sendEmail,
}

// Mail is one plain-text e-mail. Its subject is a single line.
type Mail struct {
	To, Subject, Text string
}

// Mailer hands mail to a service. It returns a *Failure where it knows that
// trying again cannot help.
type Mailer interface {
	Mail(ctx context.Context, m Mail) error
	// Check returns an error if the service would not take mail from Perch. No person gets any.
	Check(ctx context.Context) error
}

const noMailer = "e-mail is not set up: set PERCH_MAIL_FROM and, outside AWS, PERCH_SMTP_URL"

func checkEmail(s *Sender, to Target) error {
	if _, err := mail.ParseAddress(to.Recipient); err != nil {
		return fault.Invalid("recipient", "recipient for email must be one address, such as ops@example.com")
	}
	if s.mailer == nil {
		return fault.Invalid("channel_type", noMailer)
	}
	return nil
}

func sendEmail(ctx context.Context, s *Sender, to Target, m Message) error {
	if s.mailer == nil {
		return &Failure{Reason: noMailer, Permanent: true}
	}
	address, err := mail.ParseAddress(to.Recipient)
	if err != nil {
		return err
	}
	c := m.card()
	text := fmt.Sprintf("%s\n\n%s\n\n%s\n", c.headline(), c.body(16000, units, asIs), lines(c.about, c.footer()))
	if c.url != "" {
		text += c.linkText + ": " + c.url + "\n"
	}
	return s.mailer.Mail(ctx, Mail{To: address.Address, Subject: cut("[Perch] "+c.headline(), 150), Text: text})
}
