package manual

import (
	"fmt"
	"strings"
	"testing"

	"perch/localdev/coding/codingtest"
)

func TestSecuritySaysWhatAStopDoesInEachClient(t *testing.T) {
	var table strings.Builder
	table.WriteString("| Client | What a stop does | Model calls after a stop during a reply | After one during a command |\n|---|---|---|---|\n")
	for _, stop := range codingtest.Stops {
		fmt.Fprintf(&table, "| %s | %s | %d | %d |\n", stop.Title, stop.Effect, stop.AfterReply, stop.AfterCommand)
	}
	expectSection(t, "docs/security.md", "stops", table.String())
}
