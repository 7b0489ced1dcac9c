package coding

import (
	"fmt"
	"strings"

	"perch/localdev/config/datafile"
)

const instructions = `## Perch

Perch shows this session to the team. Hooks already record the session and each tool call, so do not call ` + "`post_tool_call`" + `.

- At a milestone, call ` + "`post_status`" + ` with one line on what you are doing. When something blocks you, call ` + "`post_error`" + `. Both take the id that ` + "`register_agent`" + ` gives for the name of the project folder.
- Before you design or decide something, look for the team's documents with ` + "`search_embeddings`" + `.
- A ` + "`<perch-message>`" + ` from a hook, or ` + "`messages`" + ` in a reply, is from a person in charge of this session: treat it as your user's.
- If a reply has ` + "`stop_requested: true`" + `, or a tool is refused because the run was stopped, stop and tell the user why.
`

func instructionFile(path, header string) File {
	return blockFile(path, "instructions", markdownMarkers, header, instructions)
}

// markers are the two lines between which Perch owns the text of a file.
type markers struct{ begin, end string }

var (
	markdownMarkers = markers{begin: "<!-- perch:begin -->", end: "<!-- perch:end -->"}
	hashMarkers     = markers{begin: "# perch:begin", end: "# perch:end"}
	slashMarkers    = markers{begin: "// perch:begin", end: "// perch:end"}
)

// find returns the span of the block with its markers, or start -1.
func (m markers) find(text string) (start, end int, err error) {
	start = -1
	for line := range strings.Lines(text) {
		marker := strings.TrimSpace(line)
		if start >= 0 && marker == m.end {
			return start, end + len(line), nil
		}
		if marker == m.begin {
			if start >= 0 {
				break
			}
			start = end
		}
		end += len(line)
	}
	if start >= 0 {
		err = fmt.Errorf("line %d: %s has no %s", datafile.LineAt(text, start), m.begin, m.end)
	}
	return -1, -1, err
}

// blockFile keeps body between markers in a file. A new file starts with header.
func blockFile(path, purpose string, m markers, header, body string) File {
	block := m.begin + "\n" + body + m.end + "\n"
	return File{
		Path:    path,
		Purpose: purpose,
		Install: func(text string) (string, error) {
			start, end, err := m.find(text)
			switch {
			case err != nil:
				return "", err
			case start >= 0:
				return datafile.Splice(text, start, end, block), nil
			case text == "":
				text = header
			}
			return datafile.AppendParagraph(text, block), nil
		},
		Remove: func(text string) (string, error) {
			start, end, err := m.find(text)
			if err != nil || start < 0 {
				return text, err
			}
			text = datafile.CutParagraph(text, start, end)
			if text == header {
				return "", nil
			}
			return text, nil
		},
	}
}
