package mcp

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"perch/shared/base/text"
)

// encoding/json is the measure of how a message is read and written.
func FuzzParseAndEncode(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a\u0062","arguments":{"k": [1, "a b\" ", {}]},"<\u2028":null}}`,
		" {\n\"id\" : \"x\" , \"result\" : { \"content\" : [ {\"text\":\"\\\\\"} , null ] , \"a\":1,\"a\":2} }\n",
		`{"id":null,"error":{"code":-1,"message":"no","data":[ 1 ]},"params":null}`, `{"id":1,"error":7}`, `{"id":1,"params":[]}`,
		`{"Method":"ping"}`, `{"params":{"a":1},"params":{"b":2}}`, `{"me\u0074hod":"ping","result":{"list":[{},7]}}`,
		"{\"method\":\"\xff\xfe\",\"params\":{\"\xff\":\"\xc3\"}}", `[]`, `null`, `{"id":`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var want Message
		wantErr := json.Unmarshal(data, &want)
		got, err := Parse(data)
		if got.Method != "" && (want.Error != nil || wantErr != nil) {
			return // a request's error member is not read
		}
		if (err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want) {
			t.Fatalf("read as %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
		want.Version = "2.0"
		if encoded := got.Encode(); !bytes.Equal(encoded, text.MustJSON(want)) {
			t.Errorf("written as %s, want %s", encoded, text.MustJSON(want))
		}
		expectMembers(t, got.Params)
		expectMembers(t, got.Result)
	})
}

func expectMembers(t *testing.T, o Object) {
	for name, member := range o {
		var asText string
		var asObject Object
		var asObjects []Object
		_, _ = json.Unmarshal(member, &asText), json.Unmarshal(member, &asObject)
		if json.Unmarshal(member, &asObjects) != nil {
			asObjects = nil
		}
		if o.Text(name) != asText || !reflect.DeepEqual(o.Object(name), asObject) || !reflect.DeepEqual(o.Objects(name), asObjects) {
			t.Errorf("%s is read as %q, %s and %s", member, o.Text(name), o.Object(name), o.Objects(name))
		}
		if encoded := Encode(asObjects); !bytes.Equal(encoded, text.MustJSON(asObjects)) {
			t.Errorf("%s is written as %s", member, encoded)
		}
	}
}

func TestAResultIsPassedOnWithoutBeingDecoded(t *testing.T) {
	allocations := func(rows int) float64 {
		data := []byte(`{"id":1,"result":{"content":[],"structuredContent":{"rows":[` + strings.Repeat(`{"a":"b"},`, rows) + `1]}}}`)
		return testing.AllocsPerRun(5, func() {
			answer, _ := Parse(data)
			request("tools/call", legacy).Reply(answer.Outcome()).Encode()
		})
	}
	if few, many := allocations(1), allocations(10_000); many > few+5 {
		t.Errorf("%g allocations for a small result, and %g for a large one", few, many)
	}
}
