package rest

import (
	"testing"

	"perch/shared/alert/delivery"
)

func TestADeliverysStatusIsInMCPollysWords(t *testing.T) {
	refused, accepted := delivery.Attempt{Error: "502 Bad Gateway"}, delivery.Attempt{}
	for want, d := range map[string]delivery.Delivery{
		"pending":                {State: delivery.Pending, Attempts: []delivery.Attempt{refused, refused}},
		"sent":                   {State: delivery.Sent, Attempts: []delivery.Attempt{accepted}},
		"sent_retry":             {State: delivery.Sent, Attempts: []delivery.Attempt{refused, accepted}},
		"failed_502 Bad Gateway": {State: delivery.Failed, Attempts: []delivery.Attempt{refused, {Error: "410 Gone"}}},
	} {
		if got := deliveryStatus(d); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
