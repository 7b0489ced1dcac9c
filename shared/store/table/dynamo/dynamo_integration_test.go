//go:build integration

package dynamo_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"perch/infra/awstest"
	"perch/shared/store/table"
	"perch/shared/store/table/dynamo"
	"perch/shared/store/table/tabletest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, stack awstest.Stack) *dynamo.Table {
	t.Helper()
	opened, err := dynamo.Open(t.Context(), stack.Config, stack.Table)
	must(t, err)
	return opened
}

func TestIntegrationContract(t *testing.T) {
	tabletest.Run(t, func(t *testing.T) table.Table { return open(t, awstest.NewStack(t)) })
}

func TestIntegrationNewerFormatAndMissingTableAreRefused(t *testing.T) {
	stack := awstest.NewStack(t)
	newer := table.Item{Key: table.Key{PK: "FORMAT", SK: "FORMAT"}}.With(table.Format + 1)
	must(t, open(t, stack).Write(t.Context(), table.Overwrite(newer)))
	for name, want := range map[string]string{stack.Table: "upgrade Perch", "absent": "open table absent"} {
		if _, err := dynamo.Open(t.Context(), stack.Config, name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", name, err, want)
		}
	}
}

func TestIntegrationOpeningAnEarlierFormatKeepsOlderProgramsOut(t *testing.T) {
	stack := awstest.NewStack(t)
	marker := table.Item{Key: table.Key{PK: "FORMAT", SK: "FORMAT"}}
	must(t, open(t, stack).Write(t.Context(), table.Overwrite(marker.With(1))))
	if format, _, err := table.Load[int](t.Context(), open(t, stack), marker.Key); format != table.Format || err != nil {
		t.Errorf("the table has format %d, %v", format, err)
	}
}

// mishap stands between the SDK and moto for one request; send passes it on.
type mishap func(send func() (*http.Response, error)) (*http.Response, error)

// network lets one mishap after another befall the requests that it carries.
type network struct {
	aws.HTTPClient
	mishaps []mishap
	calls   []string
}

func (n *network) Do(r *http.Request) (*http.Response, error) {
	_, call, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	n.calls = append(n.calls, call)
	send := func() (*http.Response, error) { return n.HTTPClient.Do(r) }
	if len(n.mishaps) == 0 {
		return send()
	}
	next := n.mishaps[0]
	n.mishaps = n.mishaps[1:]
	return next(send)
}

// loseReply applies the request, runs meanwhile, and drops the connection.
func loseReply(meanwhile func()) mishap {
	return func(send func() (*http.Response, error)) (*http.Response, error) {
		reply, err := send()
		if err != nil {
			return nil, err
		}
		reply.Body.Close()
		meanwhile()
		return nil, errors.New("read: connection reset by peer")
	}
}

func answer(status int, body string) mishap {
	return func(func() (*http.Response, error)) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
}

func refuse(exception, rest string) mishap {
	return answer(http.StatusBadRequest, `{"__type":"com.amazonaws.dynamodb.v20120810#`+exception+`"`+rest+`}`)
}

func cancelled(code string) mishap {
	return refuse("TransactionCanceledException", `,"CancellationReasons":[{"Code":"None"},{"Code":"`+code+`"}]`)
}

func TestIntegrationAWriteCountsOnceWhateverTheNetworkDoes(t *testing.T) {
	stack := awstest.NewStack(t)
	direct := open(t, stack)
	net := &network{HTTPClient: stack.Config.HTTPClient}
	stack.Config.HTTPClient = net
	unlucky := open(t, stack)

	counter := table.Key{PK: "p", SK: "count"}
	add := func(through table.Table, transaction bool) error {
		return table.Retry(t.Context(), func() error {
			n, it, err := table.Load[int](t.Context(), direct, counter)
			must(t, err)
			ops := []table.Op{table.Put(it.With(n + 1))}
			if transaction {
				ops = append(ops, table.Put(table.Item{Key: table.Key{PK: "event", SK: ops[0].Item.Version}}))
			}
			return through.Write(t.Context(), ops...)
		})
	}
	rival := func() { must(t, add(direct, false)) }
	throttle := refuse("ProvisionedThroughputExceededException", "")
	broken := answer(http.StatusInternalServerError, `{"__type":"InternalServerError"}`)

	for _, c := range []struct {
		name        string
		transaction bool
		mishaps     []mishap
		want        error
		count       int
		calls       string
	}{
		{"plain", false, nil, nil, 1, "PutItem"},
		{"lost reply", false, []mishap{loseReply(func() {})}, nil, 1, "PutItem BatchGetItem"},
		{"lost reply, then a rival", true, []mishap{loseReply(rival)}, nil, 2, "TransactWriteItems BatchGetItem"},
		{"lost reply, and no trace left", false, []mishap{loseReply(rival)}, dynamo.ErrUnsure, 2, "PutItem BatchGetItem PutItem BatchGetItem"},
		{"server error", false, []mishap{broken}, nil, 1, "PutItem BatchGetItem PutItem"},
		{"overlap", true, []mishap{cancelled("TransactionConflict")}, nil, 1, "TransactWriteItems TransactWriteItems"},
		{"plain overlap", false, []mishap{refuse("TransactionConflictException", "")}, nil, 1, "PutItem PutItem"},
		{"throttled item", true, []mishap{cancelled("ThrottlingError")}, nil, 1, "TransactWriteItems TransactWriteItems"},
		{"throttled for good", false, []mishap{throttle, throttle, throttle, throttle, throttle, throttle}, table.ErrThrottled, 0, strings.TrimSpace(strings.Repeat("PutItem ", 6))},
	} {
		must(t, direct.Write(t.Context(), table.Overwrite(table.Item{Key: counter}.With(0))))
		net.mishaps, net.calls = c.mishaps, nil
		err := add(unlucky, c.transaction)
		count, _, loadErr := table.Load[int](t.Context(), direct, counter)
		must(t, loadErr)
		if calls := strings.Join(net.calls, " "); !errors.Is(err, c.want) || count != c.count || calls != c.calls {
			t.Errorf("%s: got %v, count %d, after %s; want %v, count %d, after %s", c.name, err, count, calls, c.want, c.count, c.calls)
		}
	}

	net.mishaps = []mishap{answer(http.StatusOK, `{"UnprocessedKeys":{"`+stack.Table+`":{"Keys":[{"pk":{"S":"p"},"sk":{"S":"count"}}]}}}`)}
	if _, it, err := table.Load[int](t.Context(), unlucky, counter); err != nil || !it.Exists() {
		t.Errorf("a key that was first left unprocessed gave %+v, %v", it, err)
	}
}
