package access

import (
	"strings"
	"testing"
)

func FuzzATokenLeadsOnlyToAGrant(f *testing.F) {
	f.Add("perch_at_default.0123456789abcdefghijkl.secret")
	f.Add("perch_rt_lab.0123456789abcdefghijkl.family.secret")
	f.Fuzz(func(t *testing.T, secret string) {
		parsed, ok := parseToken(secret)
		if ok && (!parsed.grant.Valid() || RecordKinds.Of(parsed.grant).Name != "OAuth grant" || (parsed.family != "" && strings.HasPrefix(secret, accessPrefix))) {
			t.Errorf("%q gave %+v", secret, parsed)
		}
	})
}
