package prooftest

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	"perch/shared/alert"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/api/rest"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/table"
)

// Release 0.1.0 wrote these two fixtures, and was killed with its log unmerged.
// Every secret in them starts with "s3cret". The folder also has the remains of some that were deleted or replaced.
var (
	format1SecretsFolder = apptest.Must(filepath.Abs("testdata/format-1/secrets-data.zip"))
	format1SecretsBackup = apptest.Must(filepath.Abs("testdata/format-1/secrets-backup.jsonl.gz"))
	anySecret            = regexp.MustCompile(`s3cret[a-z0-9-]*|whsec_[\w+/]{20,}`)
)

func secretsIn(data []byte) []string {
	return slices.Compact(slices.Sorted(slices.Values(anySecret.FindAllString(string(data), -1))))
}

func gunzipped(file string) []byte {
	return apptest.Must(io.ReadAll(apptest.Must(gzip.NewReader(bytes.NewReader(apptest.Must(os.ReadFile(file)))))))
}

func secretsInFolder(t *testing.T, folder string) []string {
	var all []byte
	must(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path) // a temporary file may have gone
			all = append(all, data...)
		}
		return err
	}))
	return secretsIn(all)
}

// secretsInTable also looks into the items that a snapshot's originals hold.
func secretsInTable(t *testing.T, records table.Table) []string {
	var all []byte
	for _, it := range scan(t, records) {
		all = append(all, it.Data...)
		if original, err := table.Decode[struct{ Item table.Item }](it); err == nil {
			all = append(all, original.Item.Data...)
		}
	}
	return secretsIn(all)
}

func unpackFormat1Secrets(t *testing.T, folder string) string {
	data := apptest.Must(zip.OpenReader(format1SecretsFolder))
	defer data.Close()
	must(t, os.CopyFS(folder, data))
	return folder
}

func expectTheFixturesSecretsIn(t *testing.T, backup string) {
	t.Helper()
	want := secretsIn(gunzipped(format1SecretsBackup))
	if got := secretsIn(gunzipped(backup)); len(want) != 9 || !slices.Equal(got, want) {
		t.Errorf("the backup has %q, want %q", got, want)
	}
}

// noHosts keeps a Perch from the fixture's receivers and servers, whose ports may be another's by now.
func noHosts(o *app.Options) { o.Settings.AllowHosts = nil }

func TestAnUpgradeLeavesNoSecretInTheDataFolder(t *testing.T) {
	t.Parallel()
	m := perchtest.New(t)
	m.Env = append(m.Env, "PERCH_ALLOW_HOSTS=")
	if before := secretsInFolder(t, unpackFormat1Secrets(t, m.Dirs.Data)); !slices.Contains(before, "s3cret-deleted-rule") {
		t.Fatalf("the fixture has only %q", before)
	}
	server := m.Serve()
	perchtest.Eventually(t, "the migration", func() bool {
		health, err := client.Get[rest.Health](t.Context(), server.Admin, "/health")
		return err == nil && health.Jobs["migration"] != nil
	})
	if left := secretsInFolder(t, m.Dirs.Data); len(left) > 0 {
		t.Errorf("the folder still has %q", left)
	}
	if key := apptest.Must(os.Stat(filepath.Join(m.Dirs.Data, "keys", "sealing.key"))); key.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the key's mode is %v", key.Mode())
	}

	// From the key that Perch made to one of the operator's own.
	server.Kill()
	m.Env = append(m.Env, "PERCH_SEALING_KEY=too short")
	m.Run("serve").Expect(1, "PERCH_SEALING_KEY has a space")
	m.Env = append(m.Env, "PERCH_SEALING_KEY="+base64.StdEncoding.EncodeToString([]byte("thirty-two bytes, from openssl..")))
	server = m.Serve()
	m.Run("sealing-key", "rotate").Expect(0, "Only the first key in PERCH_SEALING_KEY")
	server.Kill()
	must(t, os.RemoveAll(filepath.Join(m.Dirs.Data, "keys")))
	expectTheFixturesSecretsIn(t, backUp(t, m.Serve().Admin))
}

func TestABackupOfFormat1IsSealedAsItIsRestored(t *testing.T) {
	t.Parallel()
	p := apptest.Start(t, noHosts)
	restore(t, adminOf(p), format1SecretsBackup).Expect(0, "Restored")
	if found := secretsInTable(t, p.Table); len(found) > 0 {
		t.Errorf("the table has %q", found)
	}
	p.Do(p.Admin, "GET /servers/wiki", nil).Expect(http.StatusOK, `"header_names":["Authorization"]`)
	p.Do(p.Admin, "GET /catalog/grants", nil).Expect(http.StatusOK, `"secrets":["token"]`, `"secrets":["tenant"]`)
	expectTheFixturesSecretsIn(t, backUp(t, adminOf(p)))
}

func TestABackupDuringTheMigrationKeepsNoOriginalInClear(t *testing.T) {
	t.Parallel()
	storage, _ := inFolder(t, unpackFormat1Secrets(t, t.TempDir()))
	p := apptest.Start(t, noHosts, storage)
	part := p.Do(p.Admin, "GET /backup", nil).Expect(http.StatusOK)
	p.RunJobs("migration")
	if found := secretsInTable(t, p.Table); len(found) > 0 {
		t.Errorf("the table has %q", found)
	}
	archive := part.Body
	for next := part.Header.Get(rest.NextPartHeader); next != ""; next = part.Header.Get(rest.NextPartHeader) {
		part = p.Do(p.Admin, "GET /backup?cursor="+next, nil).Expect(http.StatusOK)
		archive = append(archive, part.Body...)
	}
	file := filepath.Join(t.TempDir(), "perch.jsonl.gz")
	must(t, os.WriteFile(file, archive, 0o600))
	expectTheFixturesSecretsIn(t, file)
}

func TestRulesThatHaveNoRoomToBeSealedWorkOnAndAreReported(t *testing.T) {
	t.Parallel()
	receiver, from := channeltest.New(t, "slack"), apptest.Start(t)
	rules := make([]alert.Rule, 56)
	for i := range rules {
		rules[i] = alert.Rule{ID: fmt.Sprint(i), Name: "errors", Condition: alert.OnError, Channel: "slack"}
		rules[i].Target.URL = receiver.URL + "?key=s3cret" + strings.Repeat("0", 7500)
	}
	must(t, from.Table.Write(t.Context(), table.Overwrite(table.Item{Key: table.Key{PK: "default#ALERT", SK: "RULES"}}.With(rules))))

	p := apptest.Start(t)
	restore(t, adminOf(p), backUp(t, adminOf(from))).Expect(0, "Restored")
	if err := p.Job("migration").Run(t.Context(), nil); !strings.Contains(fmt.Sprint(err), "the alert rules would be too large") {
		t.Errorf("got %v", err)
	}
	p.Do(p.Admin, "POST /alerts/0/test", nil).Expect(http.StatusOK, `"delivered":true`)
	for i := range 6 {
		p.Do(p.Admin, fmt.Sprint("DELETE /alerts/", i), nil).Expect(http.StatusNoContent)
	}
	p.RunJobs("migration")
	p.Do(p.Admin, "POST /alerts/9/test", nil).Expect(http.StatusOK, `"delivered":true`)
}
