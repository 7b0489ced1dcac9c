package channel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/mail"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// mailbox is a mail server that knows one account and one recipient.
type mailbox struct {
	signedIn bool
	received chan<- string
}

func (*mailbox) AuthMechanisms() []string { return []string{sasl.Plain} }
func (*mailbox) Reset()                   {}
func (*mailbox) Logout() error            { return nil }

func (m *mailbox) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		if m.signedIn = user == "perch" && password == "pa/ss"; !m.signedIn {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (m *mailbox) Mail(string, *smtp.MailOptions) error {
	if !m.signedIn {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (*mailbox) Rcpt(to string, _ *smtp.RcptOptions) error {
	switch to {
	case "ops@example.com":
		return nil
	case "busy@example.com":
		return &smtp.SMTPError{Code: 451, Message: "Try again later"}
	}
	return &smtp.SMTPError{Code: 550, Message: "No such user"}
}

func (m *mailbox) Data(r io.Reader) error {
	data, err := io.ReadAll(r)
	m.received <- string(data)
	return err
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func mailThrough(ctx context.Context, t *testing.T, server, to string, m Message) *Failure {
	mailer, err := NewSMTP(server, "Perch <perch@example.com>")
	if err != nil {
		t.Fatal(err)
	}
	return NewSender(http.DefaultClient, mailer, time.Now).Send(ctx, email, Target{Recipient: to}, m)
}

func TestEmailThroughSMTP(t *testing.T) {
	received, listener := make(chan string, 1), listen(t)
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &mailbox{received: received}, nil }))
	server.AllowInsecureAuth = true
	go func() { _ = server.Serve(listener) }()
	url := "smtp://perch:pa%2Fss@" + listener.Addr().String()

	for server, works := range map[string]bool{url: true, strings.Replace(url, "pa%2Fss", "WRONG", 1): false} {
		mailer, _ := NewSMTP(server, "perch@example.com")
		if err := mailer.Check(t.Context()); (err == nil) != works || len(received) > 0 {
			t.Errorf("checking %s gave %v, and sent %d messages", server, err, len(received))
		}
	}

	m := failure("naïve\r\nBcc: all@example.com", "disk full\n.\n"+strings.Repeat("é&", 4000))
	if failed := mailThrough(t.Context(), t, url, "Ops <ops@example.com>", m); failed != nil {
		t.Fatal(failed)
	}
	got, err := mail.ReadMessage(strings.NewReader(<-received))
	if err != nil {
		t.Fatal(err)
	}
	subject, _ := new(mime.WordDecoder).DecodeHeader(got.Header.Get("Subject"))
	if subject != "[Perch] Agent Error: naïve Bcc: all@example.com" || got.Header.Get("Bcc") != "" {
		t.Errorf("header %v", got.Header)
	}
	text, _ := io.ReadAll(quotedprintable.NewReader(got.Body))
	wantIn(t, string(text), "disk full\r\n.\r\né&", "Since 2027-01-04 11:59:00 UTC", runPage)

	for _, c := range []struct {
		url, to string
		want    Failure
	}{
		{url, "nobody@example.com", Failure{Reason: "No such user", Permanent: true}},
		{url, "busy@example.com", Failure{Reason: "Try again later"}},
		{strings.Replace(url, "pa%2Fss", "WRONG", 1), "ops@example.com", Failure{Reason: "535"}},
		{strings.Replace(url, "smtp:", "smtps:", 1), "ops@example.com", Failure{Reason: "TLS"}},
	} {
		got := mailThrough(t.Context(), t, c.url, c.to, m)
		if got == nil || !strings.Contains(got.Reason, c.want.Reason) || got.Permanent != c.want.Permanent || strings.Contains(got.Reason, "WRONG") {
			t.Errorf("got %#v, want %#v", got, c.want)
		}
	}
}

func TestMailServerThatNeverGreetsIsLeftWhenTheContextEnds(t *testing.T) {
	listener, hungUp := listen(t), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		conn, err := listener.Accept()
		cancel()
		if err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
		hungUp <- err
	}()
	failed := mailThrough(ctx, t, "smtp://"+listener.Addr().String(), "ops@example.com", failure("a", "b"))
	if err := <-hungUp; failed == nil || failed.Permanent || strings.Contains(failed.Reason, "timeout") || !errors.Is(err, io.EOF) {
		t.Errorf("got %#v; the server saw %v", failed, err)
	}
}

func TestBadMailSettingsAreRefusedByName(t *testing.T) {
	_, err := NewSMTP("mail.example.com:587", "perch@example.com")
	wantIn(t, fmt.Sprint(err), "PERCH_SMTP_URL")
	_, err = NewSMTP("smtp://mail.example.com", "")
	wantIn(t, fmt.Sprint(err), "PERCH_MAIL_FROM")
}
