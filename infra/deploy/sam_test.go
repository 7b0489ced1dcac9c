package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"perch/shared/app/apptest"
)

func TestWhatIsMissingStopsTheDeploymentByName(t *testing.T) {
	tools := t.TempDir()
	if err := os.WriteFile(filepath.Join(tools, "sam"), nil, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir("../..")
	for _, c := range []struct{ path, region, args, want string }{
		{t.TempDir(), "us-east-1", "perch", "sam) is not installed"},
		{tools, "us-east-1", "my_perch", `STACK is "my_perch"`},
		{tools, "us-east-1", "perch alarmemail=a@example.com", "AlarmEmail, AllowHosts"},
		{tools, "us-east-1", "perch Embedder=ollama", "one of builtin, bedrock, none"},
		{tools, "", "perch LogRetentionDays=7 MailFrom=", "set AWS_REGION"},
		{tools, "us-east-1", "perch", "set AWS_PROFILE"},
	} {
		for _, pair := range os.Environ() {
			if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
				t.Setenv(name, "")
			}
		}
		for name, value := range map[string]string{
			"PATH": c.path, "AWS_REGION": c.region, "AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": apptest.Down(t),
			"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		} {
			t.Setenv(name, value)
		}
		if err := deploy(t.Context(), strings.Fields(c.args)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", c.args, err, c.want)
		}
	}
}

func TestBuildAndStackAreAlwaysToldTheProcessor(t *testing.T) {
	for given, want := range map[string]string{
		"":                               "Architecture=arm64",
		"Embedder=none":                  "Embedder=none Architecture=arm64",
		"Architecture=x86_64 MailFrom=a": "Architecture=x86_64 MailFrom=a",
	} {
		if got := strings.Join(withArchitecture(strings.Fields(given)), " "); got != want {
			t.Errorf("%q became %q, want %q", given, got, want)
		}
	}
}
