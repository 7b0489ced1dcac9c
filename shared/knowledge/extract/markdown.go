package extract

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html"

	"perch/shared/base/text"
)

var (
	yamlFrontMatter = text.LazyRegexp(`^\n*---[ \t]*\n(?:[ \t]*\n|#.*\n)*["']?[\pL_][\pL\d_ .-]*["']?:(?:[ \t].*)?\n(?s:.*?\n)??(?:---|\.\.\.)[ \t]*(?:\n|$)`)
	tomlFrontMatter = text.LazyRegexp(`^\n*\+\+\+[ \t]*\n(?s:.*?\n)\+\+\+[ \t]*(?:\n|$)`)
	// metadataLine is one that front matter can have. Prose between two rules has others.
	metadataLine = text.LazyRegexp(`^(\s|[#\[\]{}+.-]|$|[^:=]{1,60}[:=])`)
	metadataKey  = text.LazyRegexp(`(?m)^\s*(?:#.*|(?:- )?[\w.-]+\s*[:=]|---|\+\+\+)`)

	unseenElement  = text.LazyRegexp(`(?i)^ {0,3}<(!--|(?:script|style|nav|svg)\b)`)
	emptiedImage   = text.LazyRegexp(`!\[([^\]]*)\]\(<?data:>?(?: "[^"]*")?\)|^ {0,3}\[[^\]]+\]:\s*<?data:>?`)
	characterName  = text.LazyRegexp(`&#?\w{2,8};`)
	moduleLanguage = text.LazyRegexp(`^(?:import\s.*(?:["'];?|\{)\s*$|export\s+(?:const|default|function)\s)`)
)

func readMarkdown(source string) (Text, error) { return readMarkdownAs(source, false), nil }

// readMDX also leaves out the JavaScript that imports and exports components.
func readMDX(source string) (Text, error) { return readMarkdownAs(source, true), nil }

func readMarkdownAs(source string, mdx bool) Text {
	front := frontMatter(source)
	if strings.TrimSpace(source[len(front):]) == "" {
		return Text{Content: withoutEmbeddedData(source), Syntax: Code} // metadata is all that it has to find
	}
	body, _ := visibleMarkdown(source[len(front):], mdx)
	return Text{Content: lineEndsOf(front) + body, Metadata: metadataKey().ReplaceAllString(withoutEmbeddedData(front), "")}
}

func frontMatter(source string) string {
	front := yamlFrontMatter().FindString(source) + tomlFrontMatter().FindString(source)
	for line := range strings.Lines(front) {
		if !metadataLine().MatchString(line) {
			return ""
		}
	}
	return front
}

func lineEndsOf(s string) string { return strings.Repeat("\n", strings.Count(s, "\n")) }

// visibleMarkdown leaves out what no reader sees, and navigation. Every line keeps its
// number. It also returns the fence of a code block that is never closed.
func visibleMarkdown(source string, mdx bool) (visible, fence string) {
	var out strings.Builder
	unclosed := map[string]bool{}
	for rest := withoutEmbeddedData(source); rest != ""; {
		unseen := 0
		if fence == "" {
			unseen = unseenLength(rest, unclosed)
		}
		if unseen > 0 {
			out.WriteString(lineEndsOf(rest[:unseen]))
			rest = rest[unseen:]
			continue
		}
		line := rest
		if end := strings.IndexByte(rest, '\n'); end >= 0 {
			line = rest[:end+1]
		}
		if fence == "" && mdx && moduleLanguage().MatchString(line) {
			paragraph, _, _ := strings.Cut(rest, "\n\n")
			out.WriteString(lineEndsOf(paragraph))
			rest = rest[len(paragraph):]
			continue
		}
		rest = rest[len(line):]
		marker, info := fenceOf(line)
		switch {
		case fence == "" && marker != "":
			fence = marker
		case fence == "":
			line = visibleInline(line)
		case strings.HasPrefix(marker, fence) && info == "":
			fence = ""
		}
		out.WriteString(line)
	}
	return out.String(), fence
}

// fenceOf returns the backticks or tildes with which a line opens or closes a code block, and what follows them.
func fenceOf(line string) (marker, info string) {
	line = strings.TrimLeft(line, " \t>-*+.0123456789")
	if !strings.HasPrefix(line, "```") && !strings.HasPrefix(line, "~~~") {
		return "", ""
	}
	info = strings.TrimLeft(line, line[:1])
	if line[0] == '`' && strings.Contains(info, "`") {
		return "", ""
	}
	return line[:len(line)-len(info)], strings.TrimSpace(info)
}

// unseenLength returns the length of the comment, script or the like that rest starts with.
// unclosed remembers the closing tags that rest lacks, so that each is searched for once.
func unseenLength(rest string, unclosed map[string]bool) int {
	if !strings.Contains(rest[:min(len(rest), 4)], "<") {
		return 0
	}
	match := unseenElement().FindStringSubmatch(rest[:min(len(rest), 16)])
	if match == nil {
		return 0
	}
	closing := "</" + match[1] + ">"
	if match[1] == "!--" {
		closing = "-->"
	}
	if unclosed[closing] {
		return 0
	}
	end := strings.Index(rest, closing)
	if end < 0 {
		unclosed[closing] = true
		return 0
	}
	return end + len(closing)
}

// visibleInline leaves an embedded image its description, and spells out letters such as &eacute;.
func visibleInline(line string) string {
	if strings.Contains(line, "data:") {
		line = emptiedImage().ReplaceAllString(line, "$1")
	}
	if !strings.Contains(line, "&") || strings.Contains(line, "`") {
		return line
	}
	return characterName().ReplaceAllStringFunc(line, func(name string) string {
		character := html.UnescapeString(name)
		if r, size := utf8.DecodeRuneInString(character); size == len(character) && unicode.IsLetter(r) {
			return character
		}
		return name
	})
}
