package spend

import (
	"encoding/base64"
	"encoding/json"
	"slices"

	"perch/shared/base/text"
	"perch/shared/store/table"
)

// A page stays well within a reply's 6 MB: a row takes about rowBytes, and its
// names, which JSON may escape, up to escapedBytes for each byte.
const pageBytes, rowBytes, escapedBytes = 5 << 20, 400, 7

// Page returns the rows of a table that follow a cursor, as many as fit in a
// reply, and the cursor of the rest. The cursor holds a key, so that usage which
// arrives between two pages neither repeats a row nor hides one.
func Page(rows []Row, cursor string) (page []Row, next string, err error) {
	if cursor != "" {
		var first Key
		data, err := base64.RawURLEncoding.DecodeString(cursor)
		if err != nil || json.Unmarshal(data, &first) != nil {
			return nil, "", table.ErrCursor
		}
		start, _ := slices.BinarySearchFunc(rows, first, Row.compare)
		rows = rows[start:]
	}
	size := 0
	for i, row := range rows {
		size += rowBytes + escapedBytes*(len(row.Person)+len(row.Repository)+len(row.Agent)+len(row.Model))
		if size > pageBytes {
			return rows[:i], base64.RawURLEncoding.EncodeToString(text.MustJSON(row.Key)), nil
		}
	}
	return rows, "", nil
}
