package connector

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"perch/shared/base/text"
	"perch/shared/base/urlpath"

	"perch/localdev/config"
	"perch/shared/base/fault"
	"perch/shared/catalog"
)

// basicEnvironment is all that a public package inherits. Its secrets come from its own entry.
var basicEnvironment = []string{"PATH", "HOME", "USER", "LANG", "TMPDIR", "TEMP", "TMP", "SYSTEMROOT", "USERPROFILE", "APPDATA", "LOCALAPPDATA"}

// plainVersion keeps a version from the catalog from naming another package, or an address.
var plainVersion = text.LazyRegexp(`^[0-9][0-9A-Za-z.+-]*$`)

// packageOf returns the running package of a catalog server, or nil if the user
// allows none of its packages, Perch can reach it by itself, or Perch will say why not.
func (c *connector) packageOf(ctx context.Context, name string) (*server, error) {
	if len(c.servers.allowed) == 0 || !strings.Contains(name, "/") {
		return nil, nil
	}
	entry, err := askOrStart[catalog.Description](ctx, c, run{}, http.MethodGet, "/catalog/servers/"+urlpath.Segment(name), nil)
	if err != nil || entry.Verdict.Connectable || !entry.PackagesAllowed {
		return nil, err
	}
	for _, listed := range entry.Packages {
		i := slices.IndexFunc(c.servers.allowed, func(p config.Package) bool { return p.Name == listed.Identifier && p.Registry == listed.RegistryType })
		if i < 0 || listed.Transport != "stdio" {
			continue
		}
		allowed := c.servers.allowed[i]
		if allowed.Version == "" && plainVersion().MatchString(listed.Version) {
			allowed.Version = listed.Version
		}
		command, err := commandOf(allowed)
		if err != nil {
			return nil, err
		}
		return c.servers.running(entry.Entry, command), nil
	}
	return nil, nil
}

// commandOf takes every argument from the user's entry, and none from the catalog's.
func commandOf(p config.Package) (config.Server, error) {
	at := func(separator string) string {
		if p.Version == "" {
			return p.Name
		}
		return p.Name + separator + p.Version
	}
	command := config.Server{Env: p.Env}
	switch p.Registry {
	case "npm":
		command.Command, command.Args = "npx", []string{"--yes", at("@")}
	case "pypi":
		command.Command, command.Args = "uvx", []string{at("@")}
	case "oci":
		command.Command, command.Args = "docker", []string{"run", "--interactive", "--rm"}
		for _, name := range slices.Sorted(maps.Keys(p.Env)) {
			command.Args = append(command.Args, "--env", name)
		}
		if strings.ContainsAny(p.Name[strings.LastIndex(p.Name, "/")+1:], ":@") { // it has its own tag
			p.Version = ""
		}
		command.Args = append(command.Args, at(":"))
	default:
		return command, fault.Invalid("registry", "Package %s is in the registry %q; Perch runs those of npm, pypi and oci", p.Name, p.Registry)
	}
	command.Args = append(command.Args, p.Args...)
	return command, nil
}

// running returns a package's server. Beyond the limit, the least recently used is closed.
func (all *servers) running(entry catalog.Entry, command config.Server) *server {
	name := entry.Name
	if s, found := all.packages.Get(name); found {
		return s
	}
	// Not the project, whose own files could choose what npx runs.
	command.Cwd = cmp.Or(all.Dirs.Home, all.Dirs.Config)
	s := all.newServer(name, command, slices.DeleteFunc(slices.Clone(all.Environ), func(entry string) bool {
		variable, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(basicEnvironment, strings.ToUpper(variable))
	}))
	s.public, s.aliases = true, entry.Aliases
	sooner, _, _ := all.packages.PeekOrAdd(name, s) // a parallel call may have added one
	return cmp.Or(sooner, s)
}
