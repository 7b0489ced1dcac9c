package gatewaypages

import (
	"encoding/json"
	"errors"
	"html/template"
	"maps"
	"slices"
	"strings"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/text"
	"perch/shared/gateway"
	"perch/shared/mcp"
	"perch/web/frame"
)

// maxShownChars bounds each text of a result, so that the page fits a Lambda
// reply once it is escaped.
const maxShownChars = 200_000

type consoleView struct {
	Server string
	Tools  []gateway.Tool
	Tool   gateway.Tool
	Fields []argumentField
	// Typed returns what a field held when the form was sent.
	Typed  func(string) string
	Result *resultView
}

type resultView struct {
	Failed bool
	// Hold is set if the call was not made, as it needs an approval.
	Hold       *gateway.Hold
	Took       time.Duration
	Blocks     []blockView
	Structured string
}

// blockView is one block of a result: an image, a sound, or text with a label.
type blockView struct {
	Label, Text  string
	Image, Audio template.URL
}

func (p pages) consoleFor(r *frame.Request) (view consoleView, err error) {
	view = consoleView{Server: r.PathValue("name"), Typed: r.PostFormValue}
	view.Tools, err = p.gateway.Tools(r.Context(), r.Principal, view.Server)
	if err != nil {
		return view, err
	}
	wanted := r.FormValue("tool")
	i := slices.IndexFunc(view.Tools, func(tool gateway.Tool) bool { return wanted == "" || tool.Name == wanted || tool.ListedAs == wanted })
	if i < 0 {
		return view, fault.NotFound("Server %s has no such tool.", view.Server)
	}
	view.Tool, view.Fields = view.Tools[i], argumentFields(view.Tools[i].InputSchema)
	return view, nil
}

func (view consoleView) page() frame.Page {
	return frame.Page{Template: "gateway-console", Title: view.Tool.Name + " on " + view.Server, Data: view}
}

func (p pages) console(r *frame.Request) (frame.Reply, error) {
	view, err := p.consoleFor(r)
	return view.page(), err
}

// run calls the tool as the admin's key, under the same policy as any other.
func (p pages) run(r *frame.Request) (frame.Reply, error) {
	view, err := p.consoleFor(r)
	if err != nil {
		return nil, err
	}
	arguments, err := typedArguments(view.Fields, r.PostFormValue)
	if err != nil {
		return nil, err
	}
	if r.Field("more") != "" {
		var more mcp.Object
		if json.Unmarshal([]byte(r.Field("more")), &more) != nil {
			return nil, fault.Invalid("more", `other arguments must be a JSON object, such as {"a": 1}`)
		}
		maps.Copy(arguments, more)
	}

	began := time.Now()
	result, err := p.gateway.CallTool(r.Context(), gateway.Caller{Principal: r.Principal}, gateway.ToolCall{
		Server: view.Server, Tool: view.Tool.Name, Params: mcp.Object{}.With("arguments", arguments),
	})
	view.Result = &resultView{Took: time.Since(began), Failed: err != nil || result.Flag("isError")}
	if held, ok := errors.AsType[*gateway.HeldError](err); ok {
		view.Result.Hold = &held.Hold
	} else if refusal, ok := errors.AsType[*mcp.Error](err); ok {
		view.Result.Blocks = []blockView{{Label: "Protocol error", Text: shown(frame.IndentJSON(mcp.Encode(refusal)))}}
	} else if refusal, ok := fault.As(err); ok {
		view.Result.Blocks = []blockView{{Text: refusal.Message}}
	} else if err != nil {
		return nil, err
	}
	for _, block := range result.Objects("content") {
		view.Result.Blocks = append(view.Result.Blocks, newBlockView(block))
	}
	view.Result.Structured = shownJSON(result["structuredContent"])
	return view.page(), nil
}

func shown(s string) string { return text.Chars(s, maxShownChars) }

func shownJSON(value json.RawMessage) string {
	if len(value) > maxShownChars/10 { // indenting grows with the square of the nesting
		return shown(string(value))
	}
	return shown(frame.IndentJSON(value))
}

// Scripts in an SVG do not run in an img element.
var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml"}

const (
	subtypeChars = "abcdefghijklmnopqrstuvwxyz0123456789.+-"
	base64Chars  = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=\r\n"
)

func newBlockView(block mcp.Object) blockView {
	kind, data := block.Text("type"), block.Text("data")
	var view blockView
	if kind == "resource" {
		block = block.Object("resource")
		view.Label, data = block.Text("uri"), block.Text("blob")
	}
	media := block.Text("mimeType")
	subtype, isAudio := strings.CutPrefix(media, "audio/")
	address := template.URL("data:" + media + ";base64," + data)
	switch {
	case block["text"] != nil:
		view.Text = shown(block.Text("text"))
	case slices.Contains(imageTypes, media) && consistsOf(data, base64Chars):
		view.Image = address
	case isAudio && consistsOf(subtype, subtypeChars) && consistsOf(data, base64Chars):
		view.Audio = address
	default:
		view.Label, view.Text = kind, shownJSON(mcp.Encode(block))
	}
	return view
}
