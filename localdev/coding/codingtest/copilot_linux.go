package codingtest

import "perch/localdev/perchtest"

// Copilot points Copilot CLI at the model at a URL. It runs headless with
// "--allow-all-tools", "--allow-all-paths", "-p" and a prompt.
func Copilot(m *perchtest.Machine, modelURL string) Client {
	m.T.Helper()
	return newClient(m, "PERCH_TEST_COPILOT",
		"COPILOT_PROVIDER_BASE_URL="+modelURL+"/v1", "COPILOT_PROVIDER_API_KEY=dummy", "COPILOT_MODEL=gpt-4o",
		"COPILOT_OFFLINE=true", "COPILOT_AUTO_UPDATE=false")
}
