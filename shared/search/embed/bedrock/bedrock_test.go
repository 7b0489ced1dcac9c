package bedrock

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"perch/shared/search/embed"
)

// titan answers as Titan's documentation says, with a 1 at the text's length.
func titan(t *testing.T) *Model { return titanWith(t, func() bool { return true }) }

// titanWith throttles each request for which hasQuota is false.
func titanWith(t *testing.T, hasQuota func() bool) *Model {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			InputText  string
			Dimensions int
			Normalize  bool
		}
		body, err := io.ReadAll(r.Body)
		if err != nil { // another text of the batch has failed, and this request was cancelled
			return
		}
		err = json.Unmarshal(body, &asked)
		if err != nil || r.URL.Path != "/model/amazon.titan-embed-text-v2:0/invoke" || !asked.Normalize || asked.InputText == "" {
			t.Errorf("%s asked for %+v: %v", r.URL, asked, err)
		}
		if !hasQuota() {
			asked.InputText = "throttled"
		}
		switch asked.InputText {
		case "denied":
			w.Header().Set("X-Amzn-Errortype", "AccessDeniedException")
			http.Error(w, `{"message":"no access to the model"}`, http.StatusForbidden)
		case "throttled":
			w.Header().Set("X-Amzn-Errortype", "ThrottlingException")
			http.Error(w, `{"message":"Too many requests, please wait before trying again."}`, http.StatusTooManyRequests)
		case "short":
			fmt.Fprint(w, `{"embedding":[1]}`)
		default:
			vector := make([]float32, asked.Dimensions)
			vector[len(asked.InputText)] = 1
			_ = json.NewEncoder(w).Encode(map[string][]float32{"embedding": vector})
		}
	}))
	t.Cleanup(server.Close)
	return New(aws.Config{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")})
}

func TestVectorsComeInOrder(t *testing.T) {
	texts := make([]string, 3*parallel)
	for i := range texts {
		texts[i] = strings.Repeat("a", i)
	}
	vectors, err := titan(t).Embed(t.Context(), texts)
	if err != nil {
		t.Fatal(err)
	}
	for i := range texts {
		if vectors[i][max(i, 1)] != 1 {
			t.Errorf("text %d got another's vector", i)
		}
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	for text, cause := range map[string]string{"denied": "no access to the model", "short": "1 dimensions, not 512"} {
		if _, err := titan(t).Embed(t.Context(), []string{"a", text}); err == nil || !strings.Contains(err.Error(), cause) || errors.Is(err, embed.ErrThrottled) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestABatchThatIsLargerThanTheQuotaIsFinishedByALaterTry(t *testing.T) {
	var quota atomic.Int32
	model, texts := titanWith(t, func() bool { return quota.Add(-1) >= 0 }), []string{"a", "bb", "ccc"}
	quota.Store(2)
	if _, err := model.Embed(t.Context(), texts); !errors.Is(err, embed.ErrThrottled) {
		t.Fatalf("got %v", err)
	}
	quota.Store(2)
	vectors, err := model.Embed(t.Context(), texts)
	if err != nil || vectors[0][1] != 1 || vectors[1][2] != 1 || vectors[2][3] != 1 {
		t.Errorf("the second try gave %v, or the wrong vectors", err)
	}
}
