package cloudtest

import (
	"maps"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"perch/shared/app/apptest"
)

// imports has every package that each function's main imports, directly or not.
var imports = sync.OnceValue(func() map[string][]string {
	listed := apptest.Must(exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "perch/functions/...").Output())
	byMain := map[string][]string{}
	for line := range strings.Lines(string(listed)) {
		packages := strings.Fields(line)
		byMain[packages[0]] = packages[1:]
	}
	return byMain
})

func linkedBy(codeURI string) []string { return imports()[path.Join("perch", codeURI)] }

// Each package that a function links is started with it, and makes its program larger.
func TestEachFunctionLinksOnlyTheFacesAndReadersThatItRuns(t *testing.T) {
	allowed := map[string][]string{
		"perch/shared/app/site":              nil,
		"perch/shared/store/table/sqlite":    nil,
		"perch/shared/api/mcp":               {"Dashboard", "Mcp"}, // the dashboard gets /mcp/, with its slash
		"perch/shared/api/oauth":             {"Api", "Dashboard", "Mcp"},
		"perch/shared/api/rest":              {"Api"},
		"perch/shared/api/otlp":              {"Api"},
		"google.golang.org/protobuf/proto":   {"Api"},
		"perch/web/frame":                    {"Dashboard"},
		"perch/shared/knowledge/extract/pdf": {"Extractor"},
	}
	for name, f := range resolver(t).Functions() {
		linked := linkedBy(f.CodeURI)
		for pkg, functions := range allowed {
			if got := slices.Contains(linked, pkg); got != slices.Contains(functions, name) {
				t.Errorf("that %s links %s is %v; it is for %v", name, pkg, got, functions)
			}
		}
	}
}

func TestEachFunctionLinksTheServicesThatItsRoleAllowsAndNoOthers(t *testing.T) {
	template := resolver(t)
	maps.Copy(template.Values, map[string]string{"MailFrom": "perch@example.com", "Embedder": "bedrock"})
	clients := map[string]string{"s3": "s3", "ses": "sesv2", "ssm": "ssm", "bedrock": "bedrockruntime", "lambda": "lambda"}
	for name, f := range template.Functions() {
		granted := map[string]bool{}
		for _, s := range policyOf(template, f).Statement {
			for _, action := range s.Action {
				service, _, _ := strings.Cut(action, ":")
				granted[service] = true
			}
		}
		linked := linkedBy(f.CodeURI)
		for service, client := range clients {
			if got := slices.Contains(linked, "github.com/aws/aws-sdk-go-v2/service/"+client); got != granted[service] {
				t.Errorf("that %s links the client of %s is %v, and that its role may call it is %v", name, service, got, granted[service])
			}
		}
	}
}
