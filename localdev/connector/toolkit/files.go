package toolkit

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"perch/localdev/connector/toolkit/search"
	"perch/localdev/connector/toolkit/workspace"
	"perch/shared/base/fault"
	"perch/shared/mcp/tool"
)

// maxReplyBytes bounds the text of a file in one result.
const maxReplyBytes = 256 << 10

func tooLarge(what, advice string) error {
	return fault.TooLarge("path", "%s is too large: the limit for one result is %d KiB. %s", what, maxReplyBytes>>10, advice)
}

var fileTools = sync.OnceValue(func() []Tool {
	return []Tool{
		tool.Define(tool.Spec{
			Name: "read_file", ReadOnly: true, Example: `{"path":"src/main.go","start_line":40,"end_line":80}`,
			Description: "Read a text file of the workspace, or a range of its lines. A result holds up to 256 KiB; next_line says where to go on.",
		}, readFile),
		tool.Define(tool.Spec{
			Name: "write_file", Destructive: true, Idempotent: true, Example: `{"path":"notes/plan.md","content":"# Plan\n"}`,
			Description: "Create a file and its folders, or replace all of a file, in one step. Keeps the file's mode and line ends, and returns a diff.",
		}, writeFile),
		tool.Define(tool.Spec{
			Name: "edit_file", Destructive: true, Example: `{"path":"app.ini","old_text":"port=80","new_text":"port=8080"}`,
			Description: "Replace exact text in a file, and return a diff. If old_text matches nothing, or more than one place, nothing changes.",
		}, editFile),
		tool.Define(tool.Spec{
			Name: "list_files", ReadOnly: true, Example: `{"path":"src","recursive":true}`,
			Description: "List a folder's files and folders, without those that .gitignore excludes.",
		}, listFiles),
		tool.Define(tool.Spec{
			Name: "move_file", Destructive: true, Example: `{"from":"draft.md","to":"docs/guide.md"}`,
			Description: "Move or rename a file or folder. Never replaces what is already there.",
		}, moveFile),
		tool.Define(tool.Spec{
			Name: "delete_file", Destructive: true, Example: `{"path":"notes/old.md"}`,
			Description: "Delete a file, a link or a folder, for good.",
		}, deleteFile),
		tool.Define(tool.Spec{
			Name: "search_files", ReadOnly: true, Example: `{"pattern":"TODO|FIXME","regex":true,"glob":"*.go"}`,
			Description: "Find lines by text or regular expression, or files by glob alone. Passes over binary files and what .gitignore excludes.",
		}, searchFiles),
	}
})

// Target is the file that a tool changes.
type Target struct {
	Path            string `json:"path"`
	ExpectedVersion string `json:"expected_version,omitempty" doc:"The version from an earlier result; nothing is written if the file has changed since"`
}

type readInput struct {
	Path      string `json:"path" doc:"Relative to the workspace, or absolute"`
	StartLine int    `json:"start_line,omitempty" minimum:"0" doc:"From 1"`
	EndLine   int    `json:"end_line,omitempty" minimum:"0" doc:"Inclusive"`
}

type fileLines struct {
	Path       string `json:"path"`
	Content    string `json:"content"`
	StartLine  int    `json:"start_line"`
	EndLine    int    `json:"end_line"`
	TotalLines int    `json:"total_lines"`
	Truncated  bool   `json:"truncated,omitempty"`
	NextLine   int    `json:"next_line,omitempty"`
	Version    string `json:"version"`
}

func readFile(_ context.Context, c Call, in readInput) (fileLines, error) {
	text, err := c.Workspace.Read(in.Path)
	if err != nil {
		return fileLines{}, err
	}
	out := fileLines{Path: text.Path, Version: text.Version, StartLine: max(in.StartLine, 1)}
	var content strings.Builder
	for line := range strings.Lines(text.Content) {
		out.TotalLines++
		switch n := out.TotalLines; {
		case n < out.StartLine, in.EndLine > 0 && n > in.EndLine, out.Truncated:
		case content.Len()+len(line) > maxReplyBytes:
			out.Truncated, out.NextLine = true, n
		default:
			content.WriteString(line)
			out.EndLine = n
		}
	}
	switch {
	case in.EndLine > 0 && in.EndLine < out.StartLine:
		return fileLines{}, fault.Invalid("end_line", "end_line %d is before start_line %d", in.EndLine, out.StartLine)
	case out.StartLine > max(out.TotalLines, 1):
		return fileLines{}, fault.Invalid("start_line", "start_line is %d, but %s has %d lines", out.StartLine, text.Path, out.TotalLines)
	case out.NextLine == out.StartLine:
		return fileLines{}, tooLarge(fmt.Sprintf("Line %d of %s", out.StartLine, text.Path), "search_files and get_value show parts of it")
	}
	out.Content = content.String()
	return out, nil
}

type writeInput struct {
	Target
	Content string `json:"content"`
}

func writeFile(_ context.Context, c Call, in writeInput) (workspace.Change, error) {
	return c.Workspace.Write(in.Path, in.ExpectedVersion, in.Content)
}

type editInput struct {
	Target
	OldText    string `json:"old_text"`
	NewText    string `json:"new_text"`
	ReplaceAll bool   `json:"replace_all,omitempty"`
}

func editFile(_ context.Context, c Call, in editInput) (workspace.Change, error) {
	return c.Workspace.Update(in.Path, in.ExpectedVersion, func(text workspace.Text) (string, error) {
		return workspace.Replace(text.Content, in.OldText, in.NewText, in.ReplaceAll)
	})
}

// Selection is the files that a tool looks through, a page at a time.
type Selection struct {
	Path           string `json:"path,omitempty" doc:"Where to look; the whole workspace by default"`
	Glob           string `json:"glob,omitempty" doc:"Such as *.md or src/**/*.{ts,tsx}"`
	IncludeIgnored bool   `json:"include_ignored,omitempty"`
	Limit          int    `json:"limit,omitempty" minimum:"1" maximum:"1000" doc:"100 by default"`
	Cursor         string `json:"cursor,omitempty" doc:"next_cursor of the last page"`
}

func (s Selection) limit() int { return cmp.Or(s.Limit, 100) }

type listInput struct {
	Selection
	Recursive bool `json:"recursive,omitempty"`
}

type listEntry struct {
	Path string `json:"path"`
	Type string `json:"type"`
	Size int64  `json:"size,omitempty"`
}

type listing struct {
	Entries    []listEntry `json:"entries"`
	NextCursor string      `json:"next_cursor,omitempty"`
	Skipped    []string    `json:"skipped,omitempty"`
}

func listFiles(ctx context.Context, c Call, in listInput) (listing, error) {
	out := listing{Entries: []listEntry{}}
	walk := workspace.Walk{Path: in.Path, Glob: in.Glob, Ignored: in.IncludeIgnored, From: in.Cursor, Recursive: in.Recursive || strings.Contains(in.Glob, "/")}
	err := c.Workspace.Walk(ctx, walk, func(folder workspace.Folder) bool {
		if folder.Err != nil {
			out.Skipped = append(out.Skipped, folder.Err.Error())
		}
		for _, entry := range folder.Entries {
			listed := listEntry{Path: folder.PathOf(entry.Name()), Type: "file"}
			if len(out.Entries) == in.limit() {
				out.NextCursor = listed.Path
				return false
			}
			if entry.IsDir() {
				listed.Type = "folder"
			} else if entry.Type()&fs.ModeSymlink != 0 {
				listed.Type = "link"
			} else if info, err := folder.Root.Lstat(entry.Name()); err == nil {
				listed.Size = info.Size()
			}
			out.Entries = append(out.Entries, listed)
		}
		return true
	})
	return out, err
}

type moveInput struct {
	From string `json:"from"`
	To   string `json:"to" doc:"The whole new path"`
}

type moved struct {
	Path string `json:"path"`
}

func moveFile(_ context.Context, c Call, in moveInput) (moved, error) {
	path, err := c.Workspace.Move(in.From, in.To)
	return moved{path}, err
}

type deleteInput struct {
	Path      string `json:"path"`
	Recursive bool   `json:"recursive,omitempty" doc:"Needed for a folder that is not empty"`
}

type deleted struct {
	Deleted string `json:"deleted"`
}

func deleteFile(_ context.Context, c Call, in deleteInput) (deleted, error) {
	path, err := c.Workspace.Delete(in.Path, in.Recursive)
	return deleted{path}, err
}

type searchInput struct {
	Pattern    string `json:"pattern,omitempty" doc:"Plain text, unless regex is set"`
	Regex      bool   `json:"regex,omitempty" doc:"RE2 syntax"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
	Selection
}

type searchResult struct {
	search.Page
	Hint string `json:"hint,omitempty"`
}

func searchFiles(ctx context.Context, c Call, in searchInput) (searchResult, error) {
	if in.Pattern == "" && in.Glob == "" {
		return searchResult{}, fault.Invalid("pattern", "pattern is required, unless glob is given to find files by name")
	}
	page, err := search.Run(ctx, c.Workspace, search.Query{
		Walk:    workspace.Walk{Path: in.Path, Glob: in.Glob, Ignored: in.IncludeIgnored, Recursive: true},
		Pattern: in.Pattern, Regex: in.Regex, IgnoreCase: in.IgnoreCase, Limit: in.limit(), Cursor: in.Cursor,
	})
	out := searchResult{Page: page}
	if len(page.Matches) == 0 && !in.Regex && strings.ContainsAny(in.Pattern, `*|\^$[+`) {
		out.Hint = "pattern was taken as plain text. Set regex for a regular expression, or use glob to match file names"
	}
	return out, err
}
