//go:build integration

package prooftest

import (
	"encoding/base64"
	"math/rand/v2"
	"net/http"
	"testing"

	"perch/infra/awstest"
	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/blob/s3"
	"perch/shared/knowledge"
	"perch/shared/restapi"
	"perch/shared/table/dynamo"
)

// onAWS keeps a Perch's data in the template's table and bucket, on the emulator.
func onAWS(t *testing.T) func(*app.Options) {
	stack := awstest.NewStack(t, "")
	return func(o *app.Options) {
		o.Table, o.Blobs = apptest.Must(dynamo.Open(t.Context(), stack.Config, stack.Table)), s3.New(stack.Config, stack.Bucket)
	}
}

func TestIntegrationRetentionOnDynamoDB(t *testing.T) { checkRetention(t, onAWS(t)) }

func TestIntegrationDataMovesToAWSAndBack(t *testing.T) {
	registry := withRegistry(t)
	laptop := apptest.Start(t, registry)
	before := furnish(t, laptop).look(laptop)

	cloud := apptest.Start(t, registry, sameTimeAs(laptop), onAWS(t))
	restore(t, adminOf(cloud), backUp(t, adminOf(laptop))).Expect(0, "Restored")
	before.expectIn(cloud)
	file := backUp(t, adminOf(cloud))
	expectToWork(cloud)
	restore(t, adminOf(cloud), file).Expect(1, "--overwrite")
	restore(t, adminOf(cloud), "--overwrite", file).Expect(0, "Restored")

	home := apptest.Start(t, registry, sameTimeAs(laptop))
	restore(t, adminOf(home), file).Expect(0, "Restored")
	before.expectIn(home)
	expectToWork(home)
}

func TestIntegrationABackupOfABusyPerchMovesToANewDaemon(t *testing.T) {
	t.Parallel()
	old := perchtest.New(t).Serve("--tick", "100ms")
	perch := old.Admin
	l := newLoad(t, 3, func() *client.Client { return perch })
	noise := make([]byte, 3<<20)
	apptest.Must(rand.NewChaCha8([32]byte{}).Read(noise))
	largest := []byte(base64.StdEncoding.EncodeToString(noise))
	for i := 79; i < len(largest); i += 80 {
		largest[i] = '\n'
	}
	var stored knowledge.Text
	must(t, l.insist(post("/embeddings/index", restapi.Document{Ref: knowledge.Ref{Type: "dump", Name: "largest"}, Content: new(string(largest))}), nil))
	must(t, l.insist(get("/embeddings/sources/largest"), &stored))
	l.work(40)

	// The jobs are still catching up, and what they have not done must go on there.
	file := backUp(t, perch)
	old.Kill()
	m := perchtest.New(t)
	perch = m.Serve("--tick", "100ms").Admin
	m.Run("restore", file).Expect(0, "Restored")
	var moved knowledge.Text
	if err := l.insist(get("/embeddings/sources/largest"), &moved); err != nil || moved != stored {
		t.Errorf("the largest document has %d bytes, want %d: %v", moved.Bytes, stored.Bytes, err)
	}
	if _, _, err := client.New(perch.URL, old.AgentKey).Send(t.Context(), client.Request{Method: http.MethodGet, Path: "/me"}); err != nil {
		t.Errorf("a key of the old Perch: %v", err)
	}
	l.work(4)
	l.auditLive()
}
