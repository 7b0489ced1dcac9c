//go:build integration

package cloudtest

import (
	"bytes"
	"net/http"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"perch/shared/alert/channel/channeltest"
	"perch/shared/app/apptest"
	keystore "perch/shared/store/vault/ssm"
)

const serverToken = "a-token-for-the-weather"

func (d *deployed) keyParameter() string { return "/perch/" + d.Table + "/sealing-key" }

func (d *deployed) keyReaders(t *testing.T) []string {
	return d.callers(t, "ssm:GetParameter", parameterARN+d.keyParameter())
}

func (d *deployed) expectNoSecretInClear(t *testing.T) {
	for _, it := range d.items(t) {
		for _, secret := range []string{serverToken, channeltest.Token} {
			if bytes.Contains(it.Data, []byte(secret)) {
				t.Errorf("%v holds a secret in clear", it.Key)
			}
		}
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
	s.expectNoSecretInClear(t)

	s.user(t).Run("sealing-key", "rotate").Expect(0, "the SSM parameter "+s.keyParameter())
	s.await(t, "/sealing-key", `"resealing":false`) // the stream has started the migration job
	second := stored()
	s.secrets = append(s.secrets, *first.Value, *second.Value)
	if *second.Value == *first.Value || !slices.Contains(s.keyReaders(t), "migration") {
		t.Errorf("the key is at version %d, and %v read it", second.Version, s.keyReaders(t))
	}

	apptest.Must(parameters.DeleteParameter(t.Context(), &ssm.DeleteParameterInput{Name: second.Name}))
	s.coldStart(t, "api")
	s.user(t).Run("status").Expect(1, "the header X-Token of server weather", "the webhook URL of alert rule 'errors'")
	must(t, keystore.Parameter{Account: s.Config, Name: s.keyParameter()}.Create(t.Context(), *second.Value))
	s.coldStart(t, "api")
	if health := p.Do(p.Admin, "GET /health", nil).Body; bytes.Contains(health, []byte("unreadable")) {
		t.Errorf("with the key back: %s", health)
	}
	// The mcp function has been running since before the rotation.
	session := p.Connect(p.Agent, apptest.Connection{Header: http.Header{"X-Perch-Agent": {"importer"}, "X-Perch-Run": {"sealed"}}})
	tool(t, session, "weather__forecast", `{}`, "forecast")
}
