package codingtest

import (
	"fmt"

	"perch/localdev/perchtest"
)

const opencodeConfig = `{
  "autoupdate": false,
  "share": "disabled",
  "model": "scripted/gpt-4o",
  "provider": {"scripted": {
    "npm": "@ai-sdk/openai-compatible",
    "options": {"baseURL": "%s/v1", "apiKey": "dummy"},
    "models": {"gpt-4o": {}}
  }}
}`

// Opencode points opencode at the model at a URL. It runs headless with "run" and a prompt.
func Opencode(m *perchtest.Machine, modelURL string) Client {
	m.T.Helper()
	return newClient(m, "PERCH_TEST_OPENCODE",
		"OPENCODE_CONFIG_CONTENT="+fmt.Sprintf(opencodeConfig, modelURL), "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1",
		"OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1", "npm_config_offline=true")
}
