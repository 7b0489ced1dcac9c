package access_test

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/store/table"
	"perch/shared/store/table/tabletest"
)

// start is a start of Perch on a table, which returns the first key if it made one.
func start(t *testing.T, records table.Table, adminKey string) (*access.Service, access.NewKey) {
	keys := access.New(records, adminKey, time.Now, slog.New(slog.DiscardHandler))
	first, err := keys.FirstKey(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return keys, first
}

func TestTheFirstKeyIsMadeOnce(t *testing.T) {
	records := tabletest.Temp(t)
	_, first := start(t, records, "")
	keys, second := start(t, records, "")
	if caller, err := keys.Authenticate(t.Context(), access.KeyProof(first.Secret), access.Read); err != nil || !caller.Can(access.Operate) || second.Secret != "" {
		t.Errorf("%+v, %v; the second start made %q", caller, err, second.Secret)
	}
}

func TestANewAdminKeySettingEndsTheOldOne(t *testing.T) {
	records, old, fresh := tabletest.Temp(t), strings.Repeat("o", 32), strings.Repeat("ñ", 32)
	start(t, records, old)
	keys, made := start(t, records, fresh)
	if caller, err := keys.Authenticate(t.Context(), access.KeyProof(fresh), access.Read); err != nil || !caller.Can(access.Operate) || made.Secret != "" {
		t.Errorf("the new key: %+v, %v; and Perch made %q", caller, err, made.Secret)
	}
	if _, err := keys.Authenticate(t.Context(), access.KeyProof(old), access.Read); !fault.Is(err, fault.KindUnauthenticated) {
		t.Errorf("the old key: %v", err)
	}
}

func TestTwoAdminsWhoRevokeEachOtherLeaveOne(t *testing.T) {
	keys, survivor := start(t, tabletest.Temp(t), "")
	for range 20 {
		rival, err := keys.CreateKey(t.Context(), survivor.Principal(access.ViaKey), "rival", access.Admin)
		if err != nil {
			t.Fatal(err)
		}
		var both sync.WaitGroup
		var ofRival, ofSurvivor error
		both.Go(func() { ofRival = keys.RevokeKey(t.Context(), survivor.Principal(access.ViaKey), rival.KeyID) })
		both.Go(func() { ofSurvivor = keys.RevokeKey(t.Context(), rival.Principal(access.ViaKey), survivor.KeyID) })
		if both.Wait(); (ofRival == nil) == (ofSurvivor == nil) {
			t.Fatalf("the revocations gave %v and %v", ofRival, ofSurvivor)
		}
		if ofSurvivor == nil {
			survivor = rival
		}
	}
}
