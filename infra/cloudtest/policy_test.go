package cloudtest

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"perch/infra/awstest"
)

// statement is a grant in the template. The emulator's IAM judges the calls, conditions included.
type statement struct {
	Action   []string `yaml:"Action"`
	Resource []string `yaml:"Resource"`
}

type policy struct {
	Statement []statement `yaml:"Statement"`
}

// policyOf gathers the statements of a function's policies.
func policyOf(r awstest.Resolver, f awstest.Function) (all policy) {
	for _, node := range f.Policies {
		var one struct {
			Document policy `yaml:"PolicyDocument"`
		}
		if node.Kind == yaml.ScalarNode {
			r.Properties(node.Value, &one)
		} else {
			r.Decode(node, &one.Document)
		}
		all.Statement = append(all.Statement, one.Document.Statement...)
	}
	return all
}

func (p policy) allows(action, resource string) bool {
	return slices.ContainsFunc(p.Statement, func(s statement) bool {
		return slices.Contains(s.Action, action) && matches(s.Resource, resource)
	})
}

// matches reports whether a resource fits one of the patterns, which may end in *.
func matches(patterns []string, resource string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return resource == pattern || (wild && strings.HasPrefix(resource, prefix))
	})
}
