package codingtest

import (
	"path/filepath"

	"perch/localdev/perchtest"
)

const geminiSettings = `{
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "model": {"name": "gemini-2.5-pro"},
  "privacy": {"usageStatisticsEnabled": false},
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}
}
`

// Gemini points Gemini CLI at the model at a URL. Call it before anything else writes
// Gemini's settings. It runs headless with "--yolo", "-p" and a prompt.
func Gemini(m *perchtest.Machine, modelURL string) Client {
	m.T.Helper()
	m.Write(filepath.Join(m.Home, ".gemini", "settings.json"), geminiSettings)
	return newClient(m, "PERCH_TEST_GEMINI",
		"GOOGLE_GEMINI_BASE_URL="+modelURL, "GEMINI_API_KEY=dummy", "GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_CLI_NO_RELAUNCH=true")
}
