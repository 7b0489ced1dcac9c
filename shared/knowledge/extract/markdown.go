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

	unseenElement = text.LazyRegexp(`(?i)^ {0,3}<(!--|(?:script|style|nav|svg)\b)`)
	emptiedImage  = text.LazyRegexp(`!\[([^\]]*)\]\(<?data:>?(?: "[^"]*")?\)|^ {0,3}\[[^\]]+\]:\s*<?data:>?`)
	// inlineMarkup finds a code span, an escape, a character's name, or the start of what is unseen.
	inlineMarkup   = text.LazyRegexp("(?i)`+[^`]*`+|" + `\\.|&#?\w{2,8};|<(?:!--|(?:script|style|nav|svg)\b)`)
	htmlLine       = text.LazyRegexp(`^ {0,3}</?[A-Za-z][\w:-]*(?:[\s>]|/>)`)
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
	inHTML := false // a block of HTML ends at a blank line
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
		length := len(line)
		marker, info := fenceOf(line)
		inHTML = fence == "" && marker == "" && strings.TrimSpace(line) != "" && (inHTML || htmlLine().MatchString(line))
		switch {
		case fence == "" && marker != "":
			fence = marker
		case inHTML:
			line, length = visibleInline(rest, length, true, unclosed)
		case fence == "":
			isCode := strings.HasPrefix(line, "    ") || strings.HasPrefix(line, "\t")
			line, length = visibleInline(line, length, !isCode, map[string]bool{})
		case strings.HasPrefix(marker, fence) && info == "":
			fence = ""
		}
		out.WriteString(line)
		rest = rest[length:]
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

// visibleInline returns what is seen of the line source[:end], and how much of source that
// stands for: more, if a comment or a script runs on. It leaves an embedded image its
// description, and spells out letters such as &eacute;. Code spans stay as they are.
func visibleInline(source string, end int, hides bool, unclosed map[string]bool) (visible string, length int) {
	var out strings.Builder
	for hasMarkup := strings.ContainsAny(source[:end], "<&"); hasMarkup && length < end; {
		match := inlineMarkup().FindStringIndex(source[length:end])
		if match == nil {
			break
		}
		start := length + match[0]
		out.WriteString(source[length:start])
		length += match[1]
		shown := letterOf(source[start:length])
		if hides {
			if unseen := unseenLength(source[start:], unclosed); unseen > 0 {
				length = start + unseen
				shown = lineEndsOf(source[start:length])
			}
		}
		out.WriteString(shown)
	}
	end = max(end, length)
	visible = out.String() + source[length:end]
	if strings.Contains(visible, "data:") {
		visible = emptiedImage().ReplaceAllString(visible, "$1")
	}
	return visible, end
}

// letterOf returns the letter that markup names, or else the markup.
func letterOf(markup string) string {
	character := html.UnescapeString(markup)
	if r, size := utf8.DecodeRuneInString(character); size == len(character) && unicode.IsLetter(r) {
		return character
	}
	return markup
}
