package extract_test

import (
	"archive/zip"
	"bytes"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"perch/shared/knowledge/extract"
)

// partsOf returns the XML parts of a file in testdata.
func partsOf(t testing.TB, name string) map[string]string {
	t.Helper()
	archive, err := zip.OpenReader("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	parts := map[string]string{}
	for _, file := range archive.File {
		r, err := file.Open()
		if err != nil {
			t.Fatal(err)
		}
		data, err := io.ReadAll(r)
		if err != nil {
			t.Fatal(err)
		}
		parts[file.Name] = string(data)
	}
	return parts
}

// withPart returns an Office file in which one part is replaced.
func withPart(t testing.TB, parts map[string]string, name, content string) []byte {
	t.Helper()
	parts = maps.Clone(parts)
	parts[name] = content
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for name, content := range parts {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: name})
		if err == nil {
			_, err = io.WriteString(w, content)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

const documentPart, sheetPart, slidePart = "word/document.xml", "xl/worksheets/sheet1.xml", "ppt/slides/slide1.xml"

// These have what only Microsoft's own programs write.
var officeCases = []struct{ name, base, part, xml, want string }{
	{
		name: "Word's marks give pages", base: "pandoc.docx", part: documentPart,
		xml: `<body><p><r><t>One is done. It runs </t><lastRenderedPageBreak/><t>on.</t></r></p><p><r><br type="page"/></r></p>` +
			`<p><r><lastRenderedPageBreak/><t>Three</t></r></p><p><r><br type="page"/></r></p><tbl><tblPr/>` +
			`<tr><tc><p><r><lastRenderedPageBreak/><t>a</t></r></p></tc><tc><p><r><lastRenderedPageBreak/><t>b</t></r></p></tc></tr></tbl></body>`,
		want: "[pages 1-2; ]\nOne is done. It runs on.\n[page 3; ]\nThree\n[page 4; ]\n| a | b |\n|---|---|\n",
	},
	{
		name: "tracked changes are accepted", base: "pandoc.docx", part: documentPart,
		xml: `<body><p><pPr><rPr><del/></rPr></pPr><r><t>Joi</t></r><del><r><delText>old</delText></r></del></p>` +
			`<p><ins><r><t>ned</t></r></ins><moveFrom><r><t>moved</t></r></moveFrom></p>` +
			`<tbl><tr><trPr><del/></trPr><tc><p><r><t>gone</t></r></p></tc></tr></tbl></body>`,
		want: "[line 1; ]\nJoined\n",
	},
	{
		name: "fields, contents and hidden text are left out, and a text box is read once", base: "pandoc.docx", part: documentPart,
		xml: `<body><p><pPr><pStyle val="TOC1"/></pPr><r><t>Scope 3</t></r></p><p><r><instrText>REF x</instrText></r><r><t># Seen</t></r>` +
			`<r><rPr><vanish/></rPr><t>unseen</t></r><r><AlternateContent><Choice><txbxContent><p><r><t>Box</t></r></p></txbxContent></Choice>` +
			`<Fallback><txbxContent><p><r><t>Box</t></r></p></txbxContent></Fallback></AlternateContent></r></p></body>`,
		want: "[lines 1-3; ]\n\\# Seen\n\nBox\n",
	},
	{
		name: "cells of every type, and a second table", base: "libreoffice.xlsx", part: sheetPart,
		xml: `<sheetData><row r="2"><c r="B2" t="inlineStr"><is><t>東京</t><rPh><t>トウキョウ</t></rPh></is></c><c r="XFD2" t="str"><v>Ok</v></c></row>` +
			`<row><c r="B3"><v>0.30000000000000004</v></c><c r="XFD3" t="b"><v>1</v></c></row>` +
			`<row r="9"><c t="inlineStr"><is><t>a_x000D_b</t></is></c><c t="str"><v>c</v></c></row><row><c t="e"><v>#N/A</v></c><c><f>B3*2</f></c></row></sheetData>`,
		want: "[sheet Repairs, rows 2-10; Repairs]\n| 東京 | Ok |\n|---|---|\n| 0.3 | TRUE |\n\n| a b | c |\n|---|---|\n| #N/A | =B3*2 |\n\nComment on A4: Slate, not tile.\n",
	},
	{
		name: "a merged cell is in each of its rows", base: "libreoffice.xlsx", part: sheetPart,
		xml: `<worksheet><sheetData><row><c t="str"><v>Team</v></c><c t="str"><v>Who</v></c></row><row><c t="str"><v>Deck</v></c><c t="str"><v>Ann</v></c></row>` +
			`<row><c r="B3" t="str"><v>Bo</v></c></row><row><c r="B4" t="str"><v>Cy</v></c></row></sheetData>` +
			`<mergeCells><mergeCell ref="A2:A3"/><mergeCell ref="C1:C9"/><mergeCell ref="x"/></mergeCells></worksheet>`,
		want: "[sheet Repairs, rows 1-4; Repairs]\n| Team | Who |\n|---|---|\n| Deck | Ann |\n| Deck | Bo |\n| | Cy |\n",
	},
	{
		name: "the title comes first, and groups are read", base: "pandoc.pptx", part: slidePart,
		xml: `<spTree><grpSp><sp><txBody><p><r><t>In a</t></r><br/><r><t>group</t></r></p></txBody></sp></grpSp>` +
			`<sp><nvSpPr><nvPr><ph type="sldNum"/></nvPr></nvSpPr><txBody><p><fld><t>1</t></fld></p></txBody></sp>` +
			`<sp><nvSpPr><nvPr><ph type="title"/></nvPr></nvSpPr><txBody><p><r><t>Top</t></r></p></txBody></sp></spTree>`,
		want: "[slide 1; Top]\nIn a\ngroup\n\nSpeaker notes: Mention the swarm in the post office.\n",
	},
}

func TestOfficeFeatures(t *testing.T) {
	for _, c := range officeCases {
		got := cited(read(t, c.base, withPart(t, partsOf(t, c.base), c.part, c.xml)))
		if c.part != documentPart { // the other sheets and slides follow
			got = got[:min(len(got), len(c.want))]
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.name, diff)
		}
	}
}

func TestBadOfficeFilesAreRefused(t *testing.T) {
	word := partsOf(t, "pandoc.docx")
	for _, c := range []struct {
		xml   string
		cause extract.Cause
		says  string
	}{
		{xml: `<body><p><r><t>cut`, cause: extract.Damaged, says: documentPart},
		{xml: `<body><p><r><drawing><blip/></drawing></r></p></body>`, cause: extract.Scanned, says: "pictures and no text"},
		{xml: `<body><p/></body>`, cause: extract.Empty, says: "no text"},
		{xml: strings.Repeat("<p>", 1000), cause: extract.TooLarge, says: "200 levels"},
	} {
		expectRefusal(t, "a.docx", withPart(t, word, documentPart, c.xml), c.cause, c.says)
	}

	// The archive says how large a part is, so none of it need be unpacked.
	var bomb bytes.Buffer
	archive := zip.NewWriter(&bomb)
	if _, err := archive.CreateRaw(&zip.FileHeader{Name: "_rels/.rels", Method: zip.Deflate, UncompressedSize64: 1 << 30}); err != nil || archive.Close() != nil {
		t.Fatal(err)
	}
	expectRefusal(t, "a.docx", bomb.Bytes(), extract.TooLarge, "expands to more than 256 MiB")

	// One long string, which many cells refer to.
	workbook := partsOf(t, "libreoffice.xlsx")
	workbook["xl/sharedStrings.xml"] = "<si><t>" + strings.Repeat("word ", 5000) + "</t></si>"
	expectRefusal(t, "a.xlsx", withPart(t, workbook, sheetPart, strings.Repeat(`<row><c t="s"><v>0</v></c></row>`, 1000)), extract.TooLarge, "16 MiB")
}

// FuzzOffice changes the XML, as a change to the archive's bytes would only fail its checksum.
func FuzzOffice(f *testing.F) {
	targets := []struct{ base, part string }{
		{"libreoffice.docx", documentPart}, {"libreoffice.docx", "word/numbering.xml"}, {"libreoffice.docx", "word/_rels/document.xml.rels"},
		{"libreoffice.xlsx", sheetPart}, {"libreoffice.xlsx", "xl/styles.xml"}, {"pandoc.pptx", slidePart},
	}
	parts := map[string]map[string]string{}
	for i, target := range targets {
		parts[target.base] = partsOf(f, target.base)
		maps.DeleteFunc(parts[target.base], func(name, _ string) bool { return strings.Contains(name, "slideLayout") })
		f.Add(uint8(i), parts[target.base][target.part])
		for _, c := range officeCases {
			if c.part == target.part {
				f.Add(uint8(i), c.xml)
			}
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, xml string) {
		target := targets[int(which)%len(targets)]
		checkAny(t, target.base, withPart(t, parts[target.base], target.part, xml))
	})
}
