package ses

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sesv2"

	"perch/shared/alert/channel"
)

func TestOnlyARefusalIsPermanentAndEachCallIsOneAttempt(t *testing.T) {
	for code, want := range map[string]struct {
		status    int
		permanent bool
		remedy    string
	}{
		"MessageRejected":          {status: 400, permanent: true, remedy: "sandbox"},
		"AccessDeniedException":    {status: 403, permanent: true, remedy: "allow ses:SendEmail"},
		"NotFoundException":        {status: 404, permanent: true, remedy: "configuration set"},
		"TooManyRequestsException": {status: 429},
		"LimitExceededException":   {status: 400},
		"InternalFailure":          {status: 500},
	} {
		var calls atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.Header().Set("X-Amzn-Errortype", code)
			w.WriteHeader(want.status)
			_, _ = io.WriteString(w, `{"message":"why"}`)
		}))
		client := sesv2.New(sesv2.Options{Region: "us-east-1", BaseEndpoint: &server.URL, HTTPClient: server.Client()})
		err := New(client, "perch@example.com").Mail(t.Context(), channel.Mail{To: "ops@example.com", Subject: "s", Text: "t"})
		server.Close()
		got, ok := errors.AsType[*channel.Failure](err)
		if !ok || !strings.HasPrefix(got.Reason, "SES: "+code+": why") || !strings.Contains(got.Reason, want.remedy) ||
			got.Permanent != want.permanent || calls.Load() != 1 {
			t.Errorf("%s: got %#v after %d calls", code, err, calls.Load())
		}
	}
}
