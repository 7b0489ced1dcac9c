package cli_test

import (
	"testing"

	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
)

func TestOverwriteNeedsMoreThanASavedURL(t *testing.T) {
	m, team := perchtest.New(t), apptest.Start(t)
	local := m.Serve()
	m.Run("backup", "laptop.gz").Expect(0, local.URL)
	team.Register("theirs")

	m.Settings("url: " + team.URL + "\napi_key: " + team.Admin)
	m.Run("restore", "--overwrite", "laptop.gz").Expect(1, team.URL, "PERCH_URL")
	m.Run("backup", "team.gz").Expect(0, team.URL)

	m.Env = append(m.Env, "PERCH_URL="+team.URL)
	team.RunJobs("alerts")
	m.Run("agents").Expect(0, "theirs")
	m.Run("restore", "--overwrite", "laptop.gz").Expect(0, team.URL)
	m.Run("agents").Expect(0, "No agents")
}
