package extract

import (
	"encoding/csv"
	"errors"
	"io"
	"strings"
)

// maxColumns is Excel's limit.
const maxColumns = 16_384

func readCSV(source string) (Text, error) {
	source = withoutEmbeddedData(source)
	if len(source) > MaxTextBytes {
		return Text{}, pastLimit("has text of", MaxTextBytes)
	}
	var separator rune
	// Excel takes the separator from such a first line.
	if first, rest, _ := strings.Cut(source, "\n"); len(first) == len("sep=;") && strings.HasPrefix(first, "sep=") && strings.ContainsAny(first, separators) {
		separator, source = rune(first[4]), "\n"+rest
	} else {
		separator = separatorOf(source)
	}
	for line := range strings.Lines(source) {
		if strings.Count(line, string(separator)) > 64*maxColumns {
			return Text{}, Refuse(TooLarge, "a line of the file has more than %d fields, which is the limit", 64*maxColumns)
		}
	}

	var table grid
	for records := csvReader(source, separator); ; {
		record, err := records.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return Text{}, Refuse(Damaged, "the file is not CSV: %v", err)
		}
		var row gridRow
		row.number, _ = records.FieldPos(0)
		for column, field := range record {
			if field != "" {
				row.cells = append(row.cells, gridCell{column: column, text: field})
			}
		}
		if err := table.add(row); err != nil {
			return Text{}, err
		}
	}
	w := Writer{Unit: Line}
	table.write(&w)
	return w.Text()
}

func csvReader(source string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(source))
	r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.ReuseRecord = separator, -1, true, true
	r.TrimLeadingSpace = separator != '\t'
	return r
}

// separators has the comma last, as files with the others have commas in their numbers.
const separators = "\t;|,"

// separatorOf returns the separator that gives the most of the first rows one number of fields.
func separatorOf(source string) rune {
	const sampleBytes, sampleRows = 256 << 10, 100
	best, bestRows := ',', 0
	for _, separator := range separators {
		records := csvReader(source[:min(len(source), sampleBytes)], separator)
		records.LazyQuotes = false // quotes are out of place if the separator is wrong
		rowsByFields := map[int]int{}
		for range sampleRows {
			record, err := records.Read()
			if err != nil {
				continue
			}
			rowsByFields[len(record)]++
			if len(record) > 1 && rowsByFields[len(record)] > bestRows {
				best, bestRows = separator, rowsByFields[len(record)]
			}
		}
	}
	return best
}
