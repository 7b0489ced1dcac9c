package extract

import (
	"encoding/json"
	"errors"
	"strings"

	"perch/shared/base/text"
)

type notebook struct {
	Format   int `json:"nbformat"`
	Metadata struct {
		Title    string `json:"title"`
		Language struct {
			Name string `json:"name"`
		} `json:"language_info"`
	} `json:"metadata"`
	Cells notebookCells `json:"cells"`
}

type notebookCell struct {
	Type    string           `json:"cell_type"`
	Source  notebookText     `json:"source"`
	Outputs []notebookOutput `json:"outputs"`
}

type notebookOutput struct {
	Stream     notebookText `json:"text"`
	ErrorName  string       `json:"ename"`
	ErrorValue string       `json:"evalue"`
	Data       *struct {
		Plain    notebookText `json:"text/plain"`
		Markdown notebookText `json:"text/markdown"`
		HTML     notebookText `json:"text/html"`
	} `json:"data"`
}

// notebookCells refuses more objects than fit in memory, before it makes any.
type notebookCells []notebookCell

func (c *notebookCells) UnmarshalJSON(data []byte) error {
	if strings.Count(string(data), "{") > MaxLines {
		return Refuse(TooLarge, "the notebook has more than %d cells and outputs, which is the limit: clear its outputs", MaxLines)
	}
	return json.Unmarshal(data, (*[]notebookCell)(c))
}

// notebookText is saved as a string, or as a list of lines.
type notebookText string

func (t *notebookText) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(t))
	}
	var lines []string
	err := json.Unmarshal(data, &lines)
	*t = notebookText(strings.Join(lines, ""))
	return err
}

func (t notebookText) String() string { return strings.ReplaceAll(string(t), "\r\n", "\n") }

// objectName is all that Python prints for a picture or a widget: <Figure size 640x480 with 1 Axes>.
var objectName = text.LazyRegexp(`^\[?<[\w.]+[^\n]*>\]?$`)

func readNotebook(source string) (Text, error) {
	var book notebook
	err := json.Unmarshal([]byte(source), &book)
	_, badSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case CauseOf(err) != "":
		return Text{}, err
	case badSyntax && strings.HasPrefix(strings.TrimSpace(source), "{"):
		return Text{}, Refuse(Damaged, "the notebook is cut short or damaged: %v", err)
	case err == nil && book.Format > 0 && book.Format < 4:
		return Text{}, Refuse(Unsupported, "the notebook has format %d: open and save it in Jupyter", book.Format)
	case err != nil || book.Cells == nil:
		return Text{}, Refuse(Mislabelled, "the file's name says notebook, but it is not the JSON of one")
	}
	w := Writer{Unit: Cell}
	w.Metadata(book.Metadata.Title)
	for i, cell := range book.Cells {
		w.At(i + 1)
		switch cell.Type {
		case "markdown":
			markdown, fence := visibleMarkdown(cell.Source.String(), false)
			w.block(otherBlock, strings.TrimSpace(Clean(markdown)+"\n"+fence))
		case "code":
			w.Code(book.Metadata.Language.Name, cell.Source.String())
		default:
			w.Code("", cell.Source.String())
		}
		for _, output := range cell.Outputs {
			w.Code("output", output.text())
		}
	}
	return w.Text()
}

func (o notebookOutput) text() string {
	switch {
	case o.ErrorName != "":
		return o.ErrorName + ": " + o.ErrorValue
	case o.Data == nil:
		return o.Stream.String()
	case o.Data.Markdown != "":
		return o.Data.Markdown.String()
	case o.Data.Plain != "" && !objectName().MatchString(o.Data.Plain.String()):
		return o.Data.Plain.String()
	}
	page, err := readHTML(o.Data.HTML.String())
	if err != nil {
		return o.Data.HTML.String() // it is too large, so the notebook is too
	}
	return page.Content
}
