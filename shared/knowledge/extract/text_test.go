package extract_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"perch/shared/knowledge/chunk"
	"perch/shared/knowledge/extract"
)

var image = "data:image/png;base64," + strings.Repeat("iVBORw0KGgo+", 10)

// The file's name says what each case shows. want is as cited gives it.
var textCases = []struct{ name, file, want string }{
	{
		name: "entities, scripts and navigation.html",
		file: "<title>Menu</title><nav><h2>Site</h2></nav>\n<script>let a = '<p>secret'</script><style>p {}</style>\n<h1>Caf&eacute;<a class=headerlink>¶</a></h1>\n" +
			"<p>Op<b>en</b>\ndaily<p hidden>old<p># 1 in town<img alt='A cup' src='" + image + "'>",
		want: "[lines 4-5; Café]\nOpen daily\n\n\\# 1 in town A cup\n",
	},
	{
		name: "cells that span.html",
		file: "<table><tr><th>Team<th colspan=2>On call\n<tr><td rowspan=2>Ops<td>Ann<td><p>a|b<p>c\n<tr><td>Bo<td><table><tr><td>x<td>y</table></table>",
		want: "[lines 1-3; ]\n| Team | On call | |\n|---|---|---|\n| Ops | Ann | a\\|b c |\n| Ops | Bo | x, y; |\n",
	},
	{
		name: "a table for layout.html",
		file: "<table><tr><td>Side<td><h2>Main</h2><p>Text<pre># code\n  more</pre></table>",
		want: "[line 1; ]\nSide\n[lines 1-2; Main]\nText\n\n```\n# code\n  more\n```\n",
	},
	{name: "its own encoding.html", file: "<meta charset=windows-1251><p>\xcf\xf0\xe8\xe2\xe5\xf2", want: "[line 1; ]\nПривет\n"},
	{name: "a wrong encoding.html", file: "<meta charset=iso-8859-1><p>café", want: "[line 1; ]\ncafé\n"},
	{name: "a page.txt", file: "<!DOCTYPE html><script>x()</script><p>Saved", want: "[line 1; ]\nSaved\n"},
	{
		name: "images, comments and front matter.md",
		file: "---\n# draft\ntitle: Plan\n---\n# Goals\n![The chart](" + image + ") caf&eacute;\n<!--\n# Old\n-->\n<script>\nx()\n</script>\n\n[logo]: <" + image + ">\n# Code\n```\n<script>kept</script>\n```",
		want: "[line 6; Goals]\nThe chart café\n[lines 16-18; Code]\n```\n<script>kept</script>\n```\n",
	},
	{
		name: "scripts and comments within a line or a block of HTML.md",
		file: "A<!-- old --> caf&eacute;<script>x()</script>: `<!-- &eacute; -->`, <style> it\n\n<div>\n    <script>\n\ny()\n</script>Seen\n</div>\n\n    <style>code</style>",
		want: "[lines 1-10; ]\nA café: `<!-- &eacute; -->`, <style> it\n\n<div>\n    \n\n\nSeen\n</div>\n\n    <style>code</style>\n",
	},
	{name: "a wiki's code.xhtml", file: "<p><ac:parameter>sh</ac:parameter><![CDATA[make > log]]></p>", want: "[line 1; ]\nsh make > log\n"},
	{name: "TOML front matter.md", file: "+++\n# a comment\ntitle = 'Plan'\n+++\nShip.", want: "[line 5; ]\nShip.\n"},
	{name: "prose between rules.md", file: "---\nNote: read this\nbefore you start\n\n---\nGo.", want: "[lines 1-6; ]\n---\nNote: read this\nbefore you start\n\n---\nGo.\n"},
	{name: "imports.mdx", file: "import Tabs from '@theme/Tabs'\n\n# Use\nRun it.", want: "[line 4; Use]\nRun it.\n"},
	{name: "comments.py", file: "# Settings\n# ========\nretries = 3\n", want: "[lines 1-3; ]\n# Settings\n# ========\nretries = 3\n"},
	{name: "script", file: "#!/bin/sh\n# Deploy\nmake\n", want: "[lines 1-3; ]\n#!/bin/sh\n# Deploy\nmake\n"},
	{name: "unknown.conf", file: "# Ports\nport 80\n", want: "[lines 1-2; ]\n# Ports\nport 80\n"},
	{name: "rules.txt", file: "Total\n-----\n# 4\n", want: "[lines 1-3; ]\nTotal\n-----\n# 4\n"},
	{name: "README", file: "# Perch\nHello", want: "[line 2; Perch]\nHello\n"},
	{
		name: "a title, quotes and decimal commas.csv",
		file: "Prices\n\nItem;Cost\n\"Nuts; salted\nlarge\";1,50\n;\n# 2;3,00\n",
		want: "[lines 1-7; ]\nPrices\n\n| Item | Cost |\n|---|---|\n| Nuts; salted large | 1,50 |\n| # 2 | 3,00 |\n",
	},
	{name: "a quoted semicolon.csv", file: `a,"b;c"`, want: "[line 1; ]\n| a | b;c |\n|---|---|\n"},
	{name: "a fact above the header.csv", file: "Exported,2024-03-31\na,b,c", want: "[lines 1-2; ]\nExported 2024-03-31\n\n| a | b | c |\n|---|---|---|\n"},
	{name: "a named separator.csv", file: "sep=|\na,b|c\n", want: "[line 2; ]\n| a,b | c |\n|---|---|\n"},
	{
		name: "outputs.ipynb",
		file: `{"cells": [{"cell_type": "markdown", "source": ["# Fit\n", "~~~"]}, {"cell_type": "code", "source": "# load\nfit()", "outputs": [
			{"data": {"image/png": "iVBOR", "text/plain": ["<Figure size 640x480>"]}}, {"text": ["\u001b[1mdone\n"]}, {"ename": "KeyError", "evalue": "x"}]},
			{"cell_type": "markdown", "source": "# Next\nMore"}]}`,
		want: "[cells 1-2; Fit]\n~~~\n~~~\n\n```\n# load\nfit()\n```\n\n```output\ndone\n```\n\n```output\nKeyError: x\n```\n[cell 3; Next]\nMore\n",
	},
	{
		name: "directives.rst",
		file: ":author: Ann\n\nGuide\n=====\n\n.. toctree::\n\n   other\n\n.. a comment\n\nSee :ref:`the list <l>`::\n\n  # shell\n  Title\n  =====\n\nUse\n---\n\n.. note:: Careful\n\n   Really.\n",
		want: "[lines 12-16; Guide]\nSee the list:\n\n```\n# shell\nTitle\n=====\n```\n[lines 21-23; Guide > Use]\nNote: Careful\n\nReally.\n",
	},
	{
		name: "tables.rst",
		file: "+---+-----+\n| a | b   |\n+===+=====+\n| 1 | two |\n|   | too |\n+---+-----+\n\n.. list-table::\n   :header-rows: 1\n\n   * - c\n     - d\n   * - 3\n     - four\n       more\n",
		want: "[lines 2-13; ]\n| a | b |\n|---|---|\n| 1 | two too |\n\n| c | d |\n|---|---|\n| 3 | four more |\n",
	},
	{
		name: "attributes and blocks.adoc",
		file: "= Guide\nAnn Lee <ann@example.com>\n:product: Perch\n\n// hidden\n== About {product}\n\n[source,sh]\n----\n== no title\n----\n\n////\n== nor this\n////\n[cols=2]\n|===\n|Key\n|Value\n\n.2+|a |b\n|c\n|===\n",
		want: "[lines 10-22; Guide > About Perch]\n```\n== no title\n```\n\n| Key | Value |\n|---|---|\n| a | b |\n| a | c |\n",
	},
}

func TestTextFormats(t *testing.T) {
	for _, c := range textCases {
		for _, file := range []string{c.file, strings.ReplaceAll(c.file, "\n", "\r\n")} {
			if diff := cmp.Diff(c.want, cited(read(t, c.name, []byte(file)))); diff != "" {
				t.Errorf("%s (-want +got):\n%s", c.name, diff)
			}
		}
	}
}

func TestAnInlineImageAddsNoChunks(t *testing.T) {
	large := "data:image/png;base64," + strings.Repeat("iVBORw0KGgo+", 5000)
	wrapped := "data:image/png;base64," + strings.Repeat(strings.Repeat("iVBORw0KGgo+", 6)+"\n", 800) + "AA=="
	for name, file := range map[string]string{
		"a.md": "Before ![x](" + large + ") after", "b.md": `Before <img src="` + wrapped + `"> after`, "a.py": `before = "` + large + `" # after`,
		"a.rst": ".. image:: " + large + "\n\nBefore after", "a.csv": `before,"` + large + `",after`,
	} {
		chunks := chunk.Split(read(t, name, []byte(file)))
		if len(chunks) != 1 || strings.Contains(chunks[0].Content, "iVBOR") || !strings.Contains(chunks[0].Content, "after") {
			t.Errorf("%s gives %d chunks: %.200q", name, len(chunks), chunks[0].Content)
		}
	}
}

func TestMetadataFindsTheFirstChunkAndIsNotShown(t *testing.T) {
	for name, file := range map[string][]byte{
		"a.md":   load(t, "testdata/source/guide.md"),
		"a.html": load(t, "testdata/pandoc.html"),
		"a.docx": load(t, "testdata/pandoc.docx"),
		"a.rst":  []byte(":keywords: quayside\n\nText"),
		"a.adoc": []byte(":keywords: quayside\n\nText"),
	} {
		text := read(t, name, file)
		chunks := slices.DeleteFunc(chunk.Split(text), func(c chunk.Chunk) bool { return c.Content == "" })
		if keywords := chunks[0].Keywords; !strings.Contains(keywords, "quayside") || strings.Contains(cited(text), "quayside") {
			t.Errorf("%s has the keywords %q, and the chunks\n%s", name, keywords, cited(text))
		}
	}
}

func TestEncodingsGiveTheSameText(t *testing.T) {
	// A library that sniffs sees only ASCII in the first 1,024 bytes.
	start := strings.Repeat("plain words ", 200)
	wide, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(start + "café €5")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{start + "café €5", "\ufeff" + start + "café €5", start + "caf\xe9 \x805", wide} {
		for _, name := range []string{"a.txt", "a.md", "a.html", "a.csv", "a.go"} {
			if got := read(t, name, []byte(file)).Content; !strings.Contains(got, "words café €5") {
				t.Errorf("%s ends %q", name, got[len(got)-20:])
			}
		}
	}
}

func TestAGivenTextNeedNotBeWhatItsNameSays(t *testing.T) {
	for _, name := range []string{"Billing v1.2", "spec.pdf", "Moving to Node.js", "analysis.ipynb", "page.html"} {
		text, err := extract.Given(name, "# Goals\nShip.")
		if got := cited(text); err != nil || got != "[line 2; Goals]\nShip.\n" {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
	if text, err := extract.Given("a.py", "# Goals\nship()"); err != nil || text.Syntax != extract.Code {
		t.Errorf("code: %+v, %v", text, err)
	}
	if _, err := extract.Given("spec", string(onePage("BT /F 10 Tf (Hello) Tj ET"))); extract.CauseOf(err) != extract.Mislabelled {
		t.Errorf("the bytes of a PDF: %v", err)
	}
}

func TestTextPastALimitIsRefused(t *testing.T) {
	expectRefusal(t, "a.txt", make([]byte, extract.MaxFileBytes+1), extract.TooLarge, "50 MiB")
	expectRefusal(t, "a.txt", []byte(strings.Repeat("a", extract.MaxTextBytes+1)), extract.TooLarge, "16 MiB")
	expectRefusal(t, "a.md", []byte(strings.Repeat("a\n", extract.MaxLines+1)), extract.TooLarge, "1000000 lines")
	// Each attribute is twice the one before it.
	expectRefusal(t, "a.adoc", []byte(":a: word\n"+strings.Repeat(":a: {a}{a}\n", 40)+"\n{a}"), extract.TooLarge, "16 MiB")
}

func TestNamesGiveFormats(t *testing.T) {
	for name, want := range map[string]string{`C:\Docs\Plan.DOCX`: "Word", "ci/Dockerfile": "source code", "requirements.txt": "source code", "notes.txt": "plain text", ".env": "", "a.png": ""} {
		format, known := extract.FormatOf(name)
		if format.Name != want || known != (extract.CheckName(name) == nil) {
			t.Errorf("%s is %q, and %v", name, format.Name, extract.CheckName(name))
		}
	}
}
