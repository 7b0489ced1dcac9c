//go:build integration

package cloudtest

import (
	"bytes"
	"net/http"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"perch/infra/awstest"
	"perch/shared/alert/channel/channeltest"
	"perch/shared/app/apptest"
	"perch/shared/store/table"
	"perch/shared/store/table/dynamo"
	keystore "perch/shared/store/vault/ssm"
)

const serverToken = "a-token-for-the-weather"

func (s *story) keyParameter() string { return "/perch/" + s.Table + "/sealing-key" }

func (s *story) keyReaders() []string {
	return s.callers(allowing("ssm:GetParameter", parameterARN+s.keyParameter()))
}

// coldStart ends the instances of some functions, which then know no key.
func (s *story) coldStart(names ...string) {
	s.background.Wait()
	for _, name := range names {
		s.functions[name].end()
	}
}

func (s *story) sealingKey(t *testing.T) {
	p, parameters := s.client(t), ssm.NewFromConfig(s.Config)
	stored := func() *types.Parameter {
		return apptest.Must(parameters.GetParameter(t.Context(), &ssm.GetParameterInput{Name: new(s.keyParameter()), WithDecryption: new(true)})).Parameter
	}
	first := stored()
	if first.Type != types.ParameterTypeSecureString {
		t.Errorf("the key is a %s", first.Type)
	}
	records := apptest.Must(dynamo.Open(t.Context(), s.Config, s.Table))
	for page := (table.Page{}); ; {
		page = apptest.Must(records.Scan(t.Context(), page.Next))
		for _, it := range page.Items {
			if bytes.Contains(it.Data, []byte(serverToken)) || bytes.Contains(it.Data, []byte(channeltest.Token)) {
				t.Errorf("%v holds a secret in clear", it.Key)
			}
		}
		if page.Next == "" {
			break
		}
	}

	// A function that only seals can neither replace the key, nor lose a race to make it.
	asMCP := keystore.Parameter{Account: awstest.Config(s.functions["Mcp"].endpoint), Name: s.keyParameter()}
	must(t, asMCP.Create(t.Context(), "a key that comes too late"))
	if err := asMCP.Replace(t.Context(), "another key"); err == nil || len(s.takeDenied()) != 1 || *stored().Value != *first.Value {
		t.Errorf("Mcp replaced the key: %v", err)
	}

	s.user.Run("sealing-key", "rotate").Expect(0, "the SSM parameter "+s.keyParameter())
	s.background.Wait() // no tick: the stream alone has started the job
	p.Do(p.Admin, "GET /sealing-key", nil).Expect(200, `"resealing":false`)
	second := stored()
	s.secrets = append(s.secrets, *first.Value, *second.Value)
	if *second.Value == *first.Value || !slices.Contains(s.keyReaders(), "Migration") {
		t.Errorf("the key is at version %d, and %v read it", second.Version, s.keyReaders())
	}

	apptest.Must(parameters.DeleteParameter(t.Context(), &ssm.DeleteParameterInput{Name: second.Name}))
	s.coldStart("Api")
	s.user.Run("status").Expect(1, "the header X-Token of server weather", "the webhook URL of alert rule 'errors'")
	must(t, keystore.Parameter{Account: s.Config, Name: s.keyParameter()}.Create(t.Context(), *second.Value))
	s.coldStart("Api")
	if health := p.Do(p.Admin, "GET /health", nil).Body; bytes.Contains(health, []byte("unreadable")) {
		t.Errorf("with the key back: %s", health)
	}
	// Mcp has been running since before the rotation.
	session := p.Connect(p.Agent, apptest.Connection{Header: http.Header{"X-Perch-Agent": {"importer"}, "X-Perch-Run": {"sealed"}}})
	tool(t, session, "weather__forecast", `{}`, "forecast")
}
