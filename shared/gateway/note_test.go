package gateway_test

import (
	"errors"
	"strings"
	"testing"

	"perch/shared/base/fault"
	"perch/shared/gateway"
	"perch/shared/mcp"
)

func TestANoteGoesWithErrorsThatAreShownAndNotWithThoseThatAreLogged(t *testing.T) {
	for failure, shown := range map[error]bool{
		&mcp.Error{Message: "over quota"}: true, fault.Unavailable("no answer"): true, errors.New("the table is down"): false,
	} {
		if got := gateway.FailureWithNote(failure, "the password").Error(); strings.Contains(got, "the password") != shown {
			t.Errorf("%v became %q", failure, got)
		}
	}
}
