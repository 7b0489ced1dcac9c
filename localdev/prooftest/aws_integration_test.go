//go:build integration

package prooftest

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"testing"

	"perch/infra/awstest"
	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/blob"
	"perch/shared/store/blob/s3"
	"perch/shared/store/table/dynamo"
)

// onAWS keeps a Perch's data in the template's table and bucket, on the emulator.
func onAWS(t *testing.T) func(*app.Options) {
	stack := awstest.NewStack(t)
	return func(o *app.Options) {
		o.Table, o.Blobs = apptest.Must(dynamo.Open(t.Context(), stack.Config, stack.Table)), s3.New(stack.Config, stack.Bucket)
	}
}

func TestIntegrationRetentionOnDynamoDB(t *testing.T) { checkRetention(t, onAWS(t)) }

func TestIntegrationABackupUnderLoadRestoresAStateThatExistedOnDynamoDB(t *testing.T) {
	checkBackupUnderLoad(t, 0, 2, 2, onAWS(t)) // small, as the emulator copies the table for each transaction
}

func TestIntegrationAMigrationKilledAtEachWriteFinishesOnDynamoDB(t *testing.T) {
	checkKilledMigration(t, onAWS(t))
}

func TestIntegrationDataMovesToAWSAndBack(t *testing.T) {
	registry := withRegistry(t)
	laptop := apptest.Start(t, registry)
	before := furnish(t, laptop).look(laptop)
	// A document of the largest size that does not compress must still fit Lambda's payload.
	largest := make([]byte, 4<<20)
	apptest.Must(rand.NewChaCha8([32]byte{}).Read(largest))
	must(t, laptop.Blobs.Put(t.Context(), "docs/default/largest", bytes.NewReader(largest)))

	cloud := apptest.Start(t, registry, sameTimeAs(laptop), onAWS(t))
	restore(t, adminOf(cloud), backUp(t, adminOf(laptop))).Expect(0, "Restored")
	before.ExpectIn(cloud)
	file := backUp(t, adminOf(cloud))
	expectToWork(cloud)
	restore(t, adminOf(cloud), file).Expect(1, "--overwrite")
	restore(t, adminOf(cloud), "--overwrite", file).Expect(0, "Restored")

	home := apptest.Start(t, registry, sameTimeAs(laptop))
	restore(t, adminOf(home), file).Expect(0, "Restored")
	before.ExpectIn(home)
	if moved, err := blob.Read(t.Context(), home.Blobs, "docs/default/largest"); !bytes.Equal(moved, largest) {
		t.Errorf("the largest document came back with %d bytes: %v", len(moved), err)
	}
	expectToWork(home)
}

func TestIntegrationWorkThatIsUnderWayMovesToANewDaemon(t *testing.T) {
	t.Parallel()
	old := perchtest.New(t).Serve("--tick", "1h")
	perch := old.Admin
	l := newLoad(t, 3, func() *client.Client { return perch })
	l.work(40)

	// No sweep has run yet, so the silences and the charts are left to the new one.
	file := backUp(t, perch)
	old.Kill()
	m := perchtest.New(t)
	perch = m.Serve("--tick", "100ms").Admin
	m.Run("restore", file).Expect(0, "Restored")
	if _, _, err := client.New(perch.URL, old.AgentKey).Send(t.Context(), client.Request{Method: http.MethodGet, Path: "/me"}); err != nil {
		t.Errorf("a key of the old Perch: %v", err)
	}
	l.work(4)
	l.auditLive()
}
