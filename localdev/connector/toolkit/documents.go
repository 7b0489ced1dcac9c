package toolkit

import (
	"context"
	"encoding/json"
	"strconv"
	"sync"

	"perch/localdev/connector/toolkit/document"
	"perch/localdev/connector/toolkit/workspace"
	"perch/shared/base/fault"
	"perch/shared/mcp/tool"
)

var documentTools = sync.OnceValue(func() []Tool {
	return []Tool{
		tool.Define(tool.Spec{
			Name: "outline", ReadOnly: true, Description: "List the headings of a Markdown file with their lines, to read only the section that you need.",
			Example: `{"path":"a.md"}`,
		}, outline),
		tool.Define(tool.Spec{
			Name: "read_section", ReadOnly: true, Description: "Read the text under a Markdown heading, subsections included.",
			Example: `{"path":"a.md","heading":"Install"}`,
		}, readSection),
		tool.Define(tool.Spec{
			Name: "replace_section", Destructive: true, Idempotent: true, Description: "Replace the text under a Markdown heading, subsections included. The heading stays.",
			Example: `{"path":"a.md","heading":"Install","content":"Run make."}`,
		}, replaceSection),
		tool.Define(tool.Spec{
			Name: "read_front_matter", ReadOnly: true, Description: "Read the front matter of a Markdown file, as text and as values.",
			Example: `{"path":"a.md"}`,
		}, readFrontMatter),
		tool.Define(tool.Spec{
			Name: "replace_front_matter", Destructive: true, Idempotent: true, Description: "Replace or add the front matter of a Markdown file. To change one value, use set_value.",
			Example: `{"path":"a.md","content":"title: Hi"}`,
		}, replaceFrontMatter),
		tool.Define(tool.Spec{
			Name: "get_value", ReadOnly: true, Description: "Get a value from a JSON, YAML or TOML file, or from Markdown front matter.",
			Example: `{"path":"package.json","key":"scripts.test"}`,
		}, getValue),
		tool.Define(tool.Spec{
			Name: "set_value", Destructive: true, Idempotent: true, Description: "Set a value in a JSON, YAML or TOML file, or in Markdown front matter. Comments and order are kept.",
			Example: `{"path":"config.yml","key":"servers[0].port","value":8080}`,
		}, setValue),
		tool.Define(tool.Spec{
			Name: "index_file", Destructive: true, Idempotent: true, OpenWorld: true, Description: "Send a file (PDF, Office, HTML, text or code) to Perch's knowledge, so that the whole team can search it.",
			Example: `{"path":"a.md"}`,
		}, indexFile),
	}
})

// Source names the file that a result comes from.
type Source struct {
	Path    string `json:"path"`
	Version string `json:"version"`
}

type pathInput struct {
	Path string `json:"path"`
}

// Heading is the arguments that choose a section.
type Heading struct {
	Heading string `json:"heading"`
	Line    int    `json:"line,omitempty" doc:"The heading's line, if several have this text"`
}

const (
	maxOutlineBytes = 1 << 20
	// sectionBytes is about what a section takes in a result, beside its heading.
	sectionBytes = 50
)

type outlineResult struct {
	Source
	Sections []document.Section `json:"sections"`
}

func outline(_ context.Context, c Call, in pathInput) (outlineResult, error) {
	text, err := c.Workspace.Read(in.Path)
	if err != nil {
		return outlineResult{}, err
	}
	sections, err := document.Outline(text.Content)
	size := 0
	for _, section := range sections {
		size += len(section.Heading) + sectionBytes
	}
	if size > maxOutlineBytes {
		return outlineResult{}, fault.TooLarge("path", "%s has %d headings, which are past the limit of %d KiB for an outline. search_files finds some of them", text.Path, len(sections), maxOutlineBytes>>10)
	}
	return outlineResult{Source{text.Path, text.Version}, sections}, err
}

type sectionResult struct {
	Source
	document.Section
	Content string `json:"content"`
}

func readSection(_ context.Context, c Call, in struct {
	Path string `json:"path"`
	Heading
}) (sectionResult, error) {
	text, err := c.Workspace.Read(in.Path)
	if err != nil {
		return sectionResult{}, err
	}
	section, err := document.FindSection(text.Content, in.Heading.Heading, in.Line)
	if err != nil {
		return sectionResult{}, err
	}
	body := section.Body(text.Content)
	if len(section.Heading)+len(body) > maxReplyBytes {
		return sectionResult{}, tooLarge("The section", "Read a subsection, or its lines with read_file")
	}
	return sectionResult{Source{text.Path, text.Version}, section, body}, nil
}

func replaceSection(_ context.Context, c Call, in struct {
	Target
	Heading
	Content string `json:"content"`
}) (workspace.Change, error) {
	return c.Workspace.Update(in.Path, in.ExpectedVersion, func(text workspace.Text) (string, error) {
		section, err := document.FindSection(text.Content, in.Heading.Heading, in.Line)
		if err != nil {
			return "", err
		}
		return section.Replace(text.Content, workspace.Unix(in.Content))
	})
}

type frontMatterResult struct {
	Source
	Content string          `json:"content"`
	Values  json.RawMessage `json:"values"`
}

func readFrontMatter(_ context.Context, c Call, in pathInput) (frontMatterResult, error) {
	text, err := c.Workspace.Read(in.Path)
	if err != nil {
		return frontMatterResult{}, err
	}
	front := document.FrontMatterOf(text.Content)
	if len(front.Text) > maxReplyBytes {
		return frontMatterResult{}, tooLarge("The front matter", "get_value gives parts of it")
	}
	values, err := document.Markdown.Get(text.Content, "")
	return frontMatterResult{Source{text.Path, text.Version}, front.Text, values}, err
}

func replaceFrontMatter(_ context.Context, c Call, in struct {
	Target
	Content string `json:"content" doc:"Without the --- lines"`
}) (workspace.Change, error) {
	return c.Workspace.Update(in.Path, in.ExpectedVersion, func(text workspace.Text) (string, error) {
		return document.FrontMatterOf(text.Content).Replace(text.Content, workspace.Unix(in.Content))
	})
}

type valueResult struct {
	Source
	Value json.RawMessage `json:"value"`
	// Digits is a number as the file has it, if a client that parses it would show it otherwise.
	Digits string `json:"digits,omitempty"`
}

func digitsOf(value json.RawMessage) string {
	n, err := strconv.ParseFloat(string(value), 64)
	if err != nil || strconv.FormatFloat(n, 'f', -1, 64) == string(value) {
		return ""
	}
	return string(value)
}

func getValue(_ context.Context, c Call, in struct {
	Path string `json:"path"`
	Key  string `json:"key,omitempty" doc:"Such as a.b[0].c, or [1].kind in YAML of several documents; without one, the whole file"`
}) (valueResult, error) {
	format, err := document.FormatOf(in.Path)
	if err != nil {
		return valueResult{}, err
	}
	text, err := c.Workspace.Read(in.Path)
	if err != nil {
		return valueResult{}, err
	}
	value, err := format.Get(text.Content, in.Key)
	return valueResult{Source: Source{text.Path, text.Version}, Value: value, Digits: digitsOf(value)}, err
}

func setValue(_ context.Context, c Call, in struct {
	Target
	Key   string          `json:"key" doc:"Such as a.b[0].c"`
	Value json.RawMessage `json:"value"`
}) (workspace.Change, error) {
	format, err := document.FormatOf(in.Path)
	if err != nil {
		return workspace.Change{}, err
	}
	return c.Workspace.Update(in.Path, in.ExpectedVersion, func(text workspace.Text) (string, error) {
		return format.Set(text.Content, in.Key, in.Value)
	})
}
