package extract_test

import (
	"bytes"
	"compress/lzw"
	"compress/zlib"
	"encoding/ascii85"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"perch/shared/knowledge/extract"
)

func stream(dict, data string) string {
	return fmt.Sprintf("<< %s /Length %d >>\nstream\n%s\nendstream", dict, len(data), data)
}

const helvetica = "<< /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"

// handMade returns a PDF with a page for each stream. Its fonts are F, which is given, and B, which
// is bold. The object that is given is number 4, and the pages know it as X.
func handMade(font, object string, streams ...string) []byte {
	objects := []string{"<< /Type /Catalog /Pages 2 0 R >>", "", font, object}
	kids := ""
	for _, s := range streams {
		kids += fmt.Sprintf("%d 0 R ", len(objects)+1)
		objects = append(objects, fmt.Sprintf("<< /Type /Page /Parent 2 0 R /Contents %d 0 R >>", len(objects)+2), s)
	}
	objects[1] = fmt.Sprintf("<< /Type /Pages /Kids [%s] /Count %d /MediaBox [0 0 600 800] "+
		"/Resources << /Font << /F 3 0 R /B << /Subtype /Type1 /BaseFont /Helvetica-Bold >> >> /XObject << /X 4 0 R >> >> >>", kids, len(streams))
	file := bytes.NewBufferString("%PDF-1.4\n")
	index := fmt.Sprintf("xref\n0 %d\n0000000000 65535 f \n", len(objects)+1)
	for i, o := range objects {
		index += fmt.Sprintf("%010d 00000 n \n", file.Len())
		fmt.Fprintf(file, "%d 0 obj\n%s\nendobj\n", i+1, o)
	}
	fmt.Fprintf(file, "%strailer\n<< /Root 1 0 R /Size %d >>\nstartxref\n%d\n%%%%EOF\n", index, len(objects)+1, file.Len())
	return file.Bytes()
}

func pages(contents ...string) []byte {
	for i := range contents {
		contents[i] = stream("", contents[i])
	}
	return handMade(helvetica, stream("/Subtype /Image", "x"), contents...)
}

func onePage(content string) []byte { return pages(content) }

// at draws words in the body's type.
func at(x, y int, words string) string {
	return fmt.Sprintf("BT /F 10 Tf %d %d Td (%s) Tj ET\n", x, y, words)
}

func packed(data string, with func(io.Writer) io.WriteCloser) string {
	var out strings.Builder
	w := with(&out)
	io.WriteString(w, data) //nolint:errcheck // a Builder cannot fail
	w.Close()
	return out.String()
}

func deflated(data string) string {
	return packed(data, func(w io.Writer) io.WriteCloser {
		z, _ := zlib.NewWriterLevel(w, zlib.BestSpeed)
		return z
	})
}

const fullPagePicture = "q 600 0 0 800 0 0 cm /X Do Q\n"

type pdfCase struct {
	name string
	file []byte
	want string
}

func pdfCases() []pdfCase {
	running := func(n int) string { return at(50, 770, "Acme handbook") + at(300, 30, fmt.Sprint(n)) }
	row := func(y int, a, b string) string { return at(50, y, a) + at(200, y, b) }
	numbered := func(y int, number, title string) string {
		return fmt.Sprintf("BT /B 12 Tf 50 %d Td (%s) Tj 40 0 Td (%s) Tj ET\n", y, number, title)
	}
	hello := at(50, 700, "Hello")
	var byLine string
	for i, words := range []string{"one", "two", "three", "four"} {
		byLine += at(50, 700-12*i, "the left column has "+words) + at(300, 700-12*i, "the right column has "+words)
	}
	composite := func(entries, descendant string) string {
		return "<< /Subtype /Type0 " + entries + " /DescendantFonts [<< " + descendant + " >>] >>"
	}
	return []pdfCase{
		{name: "only ASCII", file: onePage(at(50, 700, `Caf\351 \(open\)`)), want: "[page 1; ]\nCafé (open)\n"},
		{
			name: "gaps part words, and kerning does not",
			file: onePage("BT /F 10 Tf 50 700 Td [(A) 80 (W) -30 (AY) -280 (day)] TJ 2 Tc 0 -40 Td (SPACED OUT) Tj ET"),
			want: "[page 1; ]\nAWAY day\n\nSPACED OUT\n",
		},
		{
			name: "a sentence runs over a page's end, past its number and header",
			file: pages(running(1)+at(50, 400, "The first page ends in the middle of a hyphen-"), running(2)+at(50, 700, "ated word.")+at(50, 600, "Second."), running(3)+at(50, 700, "Third.")),
			want: "[pages 1-2; ]\nAcme handbook\n\nThe first page ends in the middle of a hyphenated word.\n[page 2; ]\nSecond.\n[page 3; ]\nThird.\n",
		},
		{
			name: "a numbered heading is no row of the table beside it",
			file: onePage(numbered(700, "1.1", "Heights") + row(682, "Port", "Metres") + row(670, "Dover", "six") + row(658, "Brest", "eight") +
				numbered(636, "1.2", "Times") + at(50, 618, "The tide turns twice a day, and an hour later each day.")),
			want: "[page 1; 1.1 Heights]\n| Port | Metres |\n|---|---|\n| Dover | six |\n| Brest | eight |\n" +
				"[page 1; 1.2 Times]\nThe tide turns twice a day, and an hour later each day.\n",
		},
		{
			name: "a compound keeps its hyphen",
			file: onePage(at(50, 700, "A blue-green switch is safe, so we release blue-") + at(50, 688, "green every week.")),
			want: "[page 1; ]\nA blue-green switch is safe, so we release blue-green every week.\n",
		},
		{
			name: "what is drawn last may be read first",
			file: onePage(at(50, 500, "The text of the section.") + "BT /B 14 Tf 50 600 Td (Scope) Tj ET"),
			want: "[page 1; Scope]\nThe text of the section.\n",
		},
		{
			name: "columns that are drawn line by line",
			file: onePage(byLine + at(50, 652, "and so it is finished.") + at(300, 652, "and that one is too.")),
			want: "[page 1; ]\nthe left column has one the left column has two the left column has three the left column has four and so it is finished.\n\n" +
				"the right column has one the right column has two the right column has three the right column has four and that one is too.\n",
		},
		{
			name: "a table's next page has its header",
			file: pages(row(400, "Port", "Use")+row(385, "80", "web"), row(700, "22", "shell")+row(685, "25", "mail")),
			want: "[page 1; ]\n| Port | Use |\n|---|---|\n| 80 | web |\n[page 2; ]\n| Port | Use |\n|---|---|\n| 22 | shell |\n| 25 | mail |\n",
		},
		{
			name: "a list is no table, and a comment no heading",
			file: onePage(at(50, 700, `\225`) + at(70, 700, "First") + at(50, 688, `\225`) + at(70, 688, "Second") + at(50, 600, "# comment")),
			want: "[page 1; ]\n- First\n- Second\n\n\\# comment\n",
		},
		{
			name: "turned text, a shadow, an inline image and what is off the page",
			file: onePage("BI /W 1 ID \x00(EI\xff\n EI " + at(50, 700, "Twice") + at(50, 700, "Twice") + at(900, 700, "Off") + "BT 0 1 -1 0 30 300 Tm (Up) Tj ET"),
			want: "[page 1; ]\nTwice\n\nUp\n",
		},
		{
			name: "a form that paints itself",
			file: handMade(helvetica, stream("/Subtype /Form", hello+"/X Do"), stream("", "/X Do")),
			want: "[page 1; ]\nHello\n",
		},
		{
			name: "older filters",
			file: handMade(helvetica, "null", stream("/Filter [/ASCII85Decode /LZWDecode]",
				packed(packed(hello, func(w io.Writer) io.WriteCloser { return lzw.NewWriter(w, lzw.MSB, 8) }), ascii85.NewEncoder)+"~>"),
				stream("/Filter [/ASCIIHexDecode /RunLengthDecode]", fmt.Sprintf("%02x%x80>", len(hello)-1, hello))),
			want: "[page 1; ]\nHello\n",
		},
		{
			name: "the names of glyphs",
			file: handMade("<< /Encoding << /Differences [1 /f_f_i /uni0416 /a.sc] >> >>", "null", stream("", at(50, 700, `o\001ce \002\003`))),
			want: "[page 1; ]\noffice Жa\n",
		},
		{
			name: "a Japanese font that is not embedded",
			file: handMade(composite("/Encoding /90ms-RKSJ-V", ""), "null", stream("", "BT /F 10 Tf 50 700 Td <938c8b9e> Tj ET")),
			want: "[page 1; ]\n東京\n",
		},
		{
			name: "a Japanese font that names only its collection",
			file: handMade(composite("/Encoding /Identity-H", "/CIDSystemInfo << /Ordering (Japan1) >>"), "null", stream("", "BT /F 10 Tf 50 700 Td <034b0465> Tj ET")),
			want: "[page 1; ]\nあ亜\n",
		},
		{
			name: "ranges in a font's own map",
			file: handMade(composite("/Encoding /Identity-H /ToUnicode 4 0 R", ""),
				stream("", "2 beginbfrange <0001> <0003> <0061> <0004> <0005> [<00660069> <d83dde00>] endbfrange"), stream("", "BT /F 10 Tf 50 700 Td <0003000100040005> Tj ET")),
			want: "[page 1; ]\ncafi😀\n",
		},
	}
}

func TestPDFLayoutAndFonts(t *testing.T) {
	for _, c := range pdfCases() {
		if diff := cmp.Diff(c.want, cited(read(t, "a.pdf", c.file))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.name, diff)
		}
	}
}

func TestTheLastRevisionOfAPDFCounts(t *testing.T) {
	file := string(onePage(at(50, 700, "Draft")))
	revised := file + "6 0 obj\n" + stream("", at(50, 700, "Final")) + "\nendobj\n"
	revised += fmt.Sprintf("xref\n6 1\n%010d 00000 n \ntrailer\n<< /Root 1 0 R /Prev %d >>\nstartxref\n%d\n%%%%EOF\n", len(file), strings.Index(file, "xref"), len(revised))
	if got := read(t, "a.pdf", []byte(revised)).Content; got != "Final\n" {
		t.Errorf("got %q", got)
	}
	expectRefusal(t, "a.pdf", []byte(revised[:len(file)+40]), extract.Damaged, "cut short")
}

func TestPagesThatCannotBeReadAreNamed(t *testing.T) {
	if got := read(t, "a.pdf", pages(at(50, 700, "Cover"), fullPagePicture)).Notice; !strings.Contains(got, "pictures on page 2") {
		t.Errorf("the notice is %q", got)
	}
	expectRefusal(t, "a.pdf", pages(fullPagePicture+at(50, 20, "Scanned by Acme")), extract.Scanned, "OCR")
	expectRefusal(t, "a.pdf", pages(""), extract.Empty, "no text")
	expectRefusal(t, "a.pdf", handMade(helvetica, "null", stream("", at(50, 700, "Fine")), stream("/Filter /FlateDecode", "garbage")), extract.Damaged, "page 2")
	unmapped := handMade("<< /Subtype /Type0 /DescendantFonts [<< >>] >>", "null", stream("", at(50, 700, strings.Repeat("ab", 20))))
	expectRefusal(t, "a.pdf", unmapped, extract.Unsupported, "fonts do not say")
}

func TestAPDFThatExpandsIsRefused(t *testing.T) {
	spaces := stream("/Filter [/FlateDecode /RunLengthDecode]", deflated(strings.Repeat("\x81 ", 600_000)))
	expectRefusal(t, "a.pdf", handMade(helvetica, "null", spaces), extract.TooLarge, "expands to more than 64 MiB")
	tiny := "BT /F 0.001 Tf 50 700 Td (" + strings.Repeat("a", 600_000) + ") Tj ET"
	expectRefusal(t, "a.pdf", onePage(tiny), extract.TooLarge, "500000 characters")
}

func FuzzPDF(f *testing.F) {
	for _, c := range pdfCases() {
		f.Add(c.file)
	}
	f.Add(load(f, "testdata/same/aes-128.pdf"))
	f.Add(load(f, "testdata/same/linearized.pdf"))
	f.Fuzz(func(t *testing.T, file []byte) { checkAny(t, "a.pdf", file) })
}

// FuzzPDFPage reaches the layout and the fonts, which few changes to a whole file do.
func FuzzPDFPage(f *testing.F) {
	table := at(50, 700, "1.") + at(200, 700, "b-") + at(200, 688, "c") + at(50, 670, "d") + at(200, 670, "e") + "100 600 1 200 re f"
	f.Add(helvetica, "", table)
	f.Add("<< /FontDescriptor << /FontFile3 4 0 R >> >>", "\x01\x00\x04\x01\x00\x00\x00\x01\x01\x01\x05\x9d\x0f\xa0\x10\x00\x00\x00\x00\x00\x22\x00\x01a", table)
	f.Add("<< /Subtype /Type0 /Encoding 4 0 R /ToUnicode 4 0 R /DescendantFonts [<< /W [1 [500] 2 9 600] >>] >>",
		"<00> <ff> endcodespacerange <20> <7f> 1 endcidrange <20> <7f> <05d0> endbfrange", "/S << /ActualText (x) >> BDC "+at(9, 9, "a")+"EMC "+table)
	f.Fuzz(func(t *testing.T, font, object, content string) {
		checkAny(t, "a.pdf", handMade(font, stream("/Subtype /Form", object), stream("", content), stream("", content)))
	})
}
