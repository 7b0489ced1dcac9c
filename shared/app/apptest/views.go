package apptest

import (
	"encoding/json"
	"maps"
	"slices"
)

// Views is what a Perch shows, by path.
type Views map[string]json.RawMessage

// Look reads what an admin sees at some paths.
func (p *Perch) Look(paths ...string) Views {
	p.T.Helper()
	seen := Views{}
	for _, path := range paths {
		seen[path] = Get[json.RawMessage](p, path)
	}
	return seen
}

// ExpectIn fails the test unless a Perch shows the same, though perhaps with more fields.
func (v Views) ExpectIn(p *Perch) {
	p.T.Helper()
	for _, path := range slices.Sorted(maps.Keys(v)) {
		var want any
		if err := json.Unmarshal(v[path], &want); err != nil {
			p.T.Fatal(err)
		}
		if reply := p.Do(p.Admin, "GET "+path, nil); !holds(Decode[any](reply), want) {
			p.T.Errorf("%s shows\n%s\nwant\n%s", path, reply.Body, v[path])
		}
	}
}

func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for name, value := range want {
			// A hit's rank may change with the embedder.
			ok = ok && (name == "score" || name == "distance" || holds(object[name], value))
		}
		return ok
	case []any:
		rows, _ := got.([]any)
		return slices.EqualFunc(rows, want, holds)
	default:
		return got == want
	}
}
