package cost

import (
	"net/http"
	"time"

	"perch/shared/access"
	v1 "perch/shared/api/v1"
	"perch/shared/app/apptest"
	"perch/shared/ask"
	"perch/shared/gateway"
)

// countWaits returns what an agent uses in an hour of waiting with no pause, for
// an answer and at a held call. It counts one request and one of its polls.
func (c *counter) countWaits() (question, heldCall Usage) {
	session := c.Connect(c.Agent, apptest.Connection{Header: http.Header{"X-Perch-Agent": {"asker"}, "X-Perch-Run": {"1"}}})
	q := apptest.Call[v1.Question](session, "ask_person", `{"question":"Which region should I restore first?","choices":["eu","us"],"wait_seconds":0}`)
	c.Do(c.Admin, "PUT /gateway/policy/servers", `{"server":"up","ask":["look"]}`).Expect(http.StatusOK)
	c.Gateway.HoldWait = 0

	repeated := func(request func()) Usage {
		request()
		c.note("Mcp", Usage{})
		c.Clock.Add(ask.MaxWait) // after which the key is read again
		c.usage = Usage{}
		request()
		c.request("Mcp")
		return c.usage
	}
	getAnswer := repeated(func() {
		apptest.Call[v1.Question](session, "get_answer", map[string]any{"id": q.ID, "wait_seconds": 0})
	})
	callAgain := repeated(func() {
		if text, held := session.Try("up__look", `{"page":1}`); !held {
			c.T.Fatalf("the call was not held: %s", text)
		}
	})

	admin := apptest.Must(c.Access.Authenticate(c.T.Context(), access.KeyProof(c.Admin), access.Read))
	c.table.Take()
	apptest.Must(c.Ask.Get(c.T.Context(), admin, q.ID))
	polls := float64(time.Hour / ask.PollEvery)
	// The function is billed for the whole hour, which its polls take place in.
	waiting := Usage{ReadUnits: polls * c.table.Take().ReadUnits, Functions: map[string]Work{"Mcp": {Wait: time.Hour.Seconds()}}}
	return waiting.Plus(float64(time.Hour/ask.MaxWait), getAnswer), waiting.Plus(float64(time.Hour/gateway.HoldWait), callAgain)
}
