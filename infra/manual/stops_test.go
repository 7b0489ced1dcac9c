package manual

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"perch/localdev/coding/codingtest"
)

func TestSecuritySaysWhatAStopDoesInEachClient(t *testing.T) {
	calls := func(n int) string {
		if n == codingtest.Unbounded {
			return "until the model gives up"
		}
		return strconv.Itoa(n)
	}
	var table strings.Builder
	table.WriteString("| Client | What a stop does | Model calls after a stop during a reply | After one during a command |\n|---|---|---|---|\n")
	for _, stop := range codingtest.Stops {
		fmt.Fprintf(&table, "| %s | %s | %s | %s |\n", stop.Title, stop.Effect, calls(stop.AfterReply), calls(stop.AfterCommand))
	}
	expectSection(t, "docs/security.md", "stops", table.String())
}
