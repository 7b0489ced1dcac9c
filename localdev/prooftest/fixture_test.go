package prooftest

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"perch/localdev/client"
	"perch/localdev/perchtest"
	v1 "perch/shared/api/v1"
	"perch/shared/app"
	"perch/shared/app/apptest"
	"perch/shared/store/blob/dir"
	"perch/shared/store/table"
	"perch/shared/store/table/sqlite"
)

var addFixture = flag.Bool("add-fixture", false, "write testdata/format-N for the present format, if it has none")

// shown is a fixture's shown.json: what its Perch showed, and when.
type shown struct {
	At    time.Time     `json:"at"`
	Views apptest.Views `json:"views"`
}

// inFolder keeps a Perch's data as `perch serve` does.
func inFolder(t *testing.T, folder string) (storage func(*app.Options), closeTable func() error) {
	records := apptest.Must(sqlite.Open(filepath.Join(folder, "perch.db")))
	t.Cleanup(func() { must(t, records.Close()) })
	return func(o *app.Options) {
		o.Table, o.Blobs = records, apptest.Must(dir.Open(filepath.Join(folder, "blobs")))
	}, records.Close
}

func writeFixture(t *testing.T, fixture string) {
	must(t, os.Mkdir(fixture, 0o755)) // which fails if it is there: a fixture is never made again
	folder := t.TempDir()
	storage, closeTable := inFolder(t, folder)
	p := apptest.Start(t, withRegistry(t), storage)
	seen := furnish(t, p).look(p)
	archive := apptest.Must(os.ReadFile(backUp(t, adminOf(p))))
	must(t, closeTable())
	var data bytes.Buffer
	zipped := zip.NewWriter(&data)
	must(t, zipped.AddFS(os.DirFS(folder)))
	must(t, zipped.Close())
	text := append(apptest.Must(json.MarshalIndent(shown{p.Now(), seen}, "", " ")), '\n')
	for name, content := range map[string][]byte{"backup.jsonl.gz": archive, "data.zip": data.Bytes(), "shown.json": text} {
		must(t, os.WriteFile(filepath.Join(fixture, name), content, 0o644))
	}
}

// The fixtures are what users have on their disks. If this test fails, mend the code and not them.
func TestDataOfEveryFormatOpens(t *testing.T) {
	t.Parallel()
	fixtureOf := func(format int) string { return apptest.Must(filepath.Abs(fmt.Sprintf("testdata/format-%d", format))) }
	if *addFixture {
		writeFixture(t, fixtureOf(table.Format))
	}
	// The present format gains steps until it is released, and has no fixture before then.
	for format := 1; format <= table.Format; format++ {
		fixture := fixtureOf(format)
		var then shown
		text, err := os.ReadFile(filepath.Join(fixture, "shown.json"))
		if format == table.Format && errors.Is(err, os.ErrNotExist) {
			break
		}
		must(t, err)
		must(t, json.Unmarshal(text, &then))
		asThen := func(o *app.Options) {
			o.Now = func() time.Time { return then.At }
			// The fixture's receivers and servers are long gone, and their ports may be another's.
			o.Settings.AllowHosts = []string{strings.TrimPrefix(o.Settings.RegistryURL, "http://")}
		}
		unpack := func(t *testing.T, folder string) string {
			data := apptest.Must(zip.OpenReader(filepath.Join(fixture, "data.zip")))
			defer data.Close()
			must(t, os.CopyFS(folder, data))
			return folder
		}
		expectWhole := func(p *apptest.Perch) {
			then.Views.ExpectIn(p)
			p.RunJobs("migration")
			then.Views.ExpectIn(p)
			for _, it := range scan(t, p.Table) {
				if !app.RecordKinds.Of(it.Key).Known() {
					p.T.Errorf("%v is of no declared kind", it.Key)
				}
			}
			expectToWork(p)
		}

		t.Run(fmt.Sprint("archive ", format), func(t *testing.T) {
			p := apptest.Start(t, withRegistry(t), asThen)
			restore(t, adminOf(p), filepath.Join(fixture, "backup.jsonl.gz")).Expect(0, "Restored")
			expectWhole(p)
		})
		t.Run(fmt.Sprint("folder ", format), func(t *testing.T) {
			storage, _ := inFolder(t, unpack(t, t.TempDir()))
			p := apptest.Start(t, withRegistry(t), asThen, storage)
			expectWhole(p)
		})
		t.Run(fmt.Sprint("served folder ", format), func(t *testing.T) {
			m := perchtest.New(t)
			m.Env = append(m.Env, "PERCH_ALLOW_HOSTS=")
			unpack(t, m.Dirs.Data)
			if agents, err := client.Get[[]v1.Agent](t.Context(), client.New(m.Serve().URL, agentKey), "/agents?name=nightly"); len(agents) != 1 {
				t.Errorf("got %v, %v", agents, err)
			}
		})
	}
}
