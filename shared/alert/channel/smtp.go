package channel

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"

	gomail "github.com/wneessen/go-mail"
)

// SMTP is a Mailer for the operator's own mail server.
type SMTP struct {
	server *url.URL
	from   string
}

// NewSMTP returns a mailer for smtp://user:password@host:587, which must offer
// STARTTLS, or for smtps://user:password@host:465. A server that gets no
// password, such as a local relay, may do without TLS, as may one on loopback.
func NewSMTP(serverURL, from string) (*SMTP, error) {
	server, err := url.Parse(serverURL)
	if err != nil || (server.Scheme != "smtp" && server.Scheme != "smtps") || server.Hostname() == "" {
		return nil, errors.New("PERCH_SMTP_URL must look like smtp://user:password@host:587 or smtps://user:password@host:465, with any / ? # or % in the password percent-encoded")
	}
	if gomail.NewMsg().From(from) != nil {
		return nil, errors.New("PERCH_MAIL_FROM must be the address that alerts come from, such as perch@example.com")
	}
	return &SMTP{server, from}, nil
}

// Mail implements Mailer.
func (s *SMTP) Mail(ctx context.Context, m Mail) error {
	message := gomail.NewMsg()
	if err := errors.Join(message.From(s.from), message.To(m.To)); err != nil {
		return &Failure{Reason: err.Error(), Permanent: true}
	}
	message.Subject(m.Subject)
	message.SetGenHeader("Auto-Submitted", "auto-generated") // no out-of-office replies
	message.SetBodyString(gomail.TypeTextPlain, m.Text)

	// The library heeds a context only while it dials, so its end closes the connection.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, err := gomail.NewClient(s.server.Hostname(), s.options(ctx)...)
	if err != nil {
		return fmt.Errorf("SMTP: %w", err)
	}
	err = client.DialAndSendWithContext(ctx, message)
	if err == nil || message.IsDelivered() {
		return nil
	}
	if refusal, ok := errors.AsType[*gomail.SendError](err); ok && refusal.ErrorCode() >= 500 {
		return &Failure{Reason: cut("SMTP: "+oneLine(refusal.Error()), excerptChars), Permanent: true}
	}
	return fmt.Errorf("SMTP: %w", err)
}

// Check implements Mailer. It connects and signs in, and sends nothing.
func (s *SMTP) Check(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, err := gomail.NewClient(s.server.Hostname(), s.options(ctx)...)
	if err == nil {
		err = client.DialWithContext(ctx)
	}
	if err != nil {
		return fmt.Errorf("SMTP: %w", err)
	}
	_ = client.Close() // the server has accepted Perch, however it says goodbye
	return nil
}

func (s *SMTP) options(ctx context.Context) []gomail.Option {
	host, port := s.server.Hostname(), "587"
	dial, policy := (&net.Dialer{}).DialContext, gomail.TLSOpportunistic
	var options []gomail.Option
	if s.server.User != nil {
		password, _ := s.server.User.Password()
		options = append(options, gomail.WithUsername(s.server.User.Username()), gomail.WithPassword(password),
			gomail.WithOpportunisticSMTPAuth(gomail.SMTPAuthPlain, gomail.SMTPAuthLogin))
		if addr, _ := netip.ParseAddr(host); host != "localhost" && !addr.IsLoopback() {
			policy = gomail.TLSMandatory
		}
	}
	if s.server.Scheme == "smtps" {
		port, dial = "465", (&tls.Dialer{}).DialContext
		options = append(options, gomail.WithSSL())
	}
	return append(options, gomail.WithTLSPolicy(policy), gomail.WithDialContextFunc(func(dialing context.Context, network, _ string) (net.Conn, error) {
		conn, err := dial(dialing, network, net.JoinHostPort(host, cmp.Or(s.server.Port(), port)))
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}))
}
