package input_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"perch/shared/base/fault"
	"perch/shared/base/input"
)

type body struct {
	RunID      string            `json:"run_id,omitempty"`
	Message    string            `json:"message,omitempty"`
	DurationMS int64             `json:"duration_ms,omitempty"`
	Line       int               `json:"line,omitempty"`
	Cost       float64           `json:"cost,omitempty"`
	End        bool              `json:"end,omitempty"`
	At         time.Time         `json:"at,omitzero"`
	MutedUntil *string           `json:"muted_until,omitempty"`
	Labels     []string          `json:"labels,omitempty" maxItems:"2"`
	Headers    map[string]string `json:"headers,omitempty"`
	Metadata   json.RawMessage   `json:"metadata,omitempty"`
	Status     string            `json:"status,omitempty" enum:"success,error"`
}

var bodies = map[string]string{
	`{"duration_ms":12.7,"line":4e1,"cost":"0.02"}`:         `{"duration_ms":13,"line":40,"cost":0.02}`,
	`{"duration_ms":" 12.4 ","line":"+007","cost":".5"}`:    `{"duration_ms":12,"line":7,"cost":0.5}`,
	`{"duration_ms":9007199254740993}`:                      `{"duration_ms":9007199254740993}`,
	`{"run_id":12345678901234567890,"message":3.10}`:        `{"run_id":"12345678901234567890","message":"3.10"}`,
	`{"run_id":42.0,"end":"True"}`:                          `{"run_id":"42","end":true}`,
	`{"line":"","at":"","end":null,"muted_until":""}`:       `{"muted_until":""}`,
	`{"muted_until":1801386000}`:                            `{"muted_until":"2027-01-31T09:00:00Z"}`,
	`{"Message":"b","message":"a","RUN_ID":"r","other":[]}`: `{"run_id":"r","message":"a"}`,
	`{"labels":"[1]","headers":{"X-Id":5},"metadata":"[]"}`: `{"labels":["1"],"headers":{"X-Id":"5"},"metadata":"[]"}`,
	`{"status":"SUCCESS","message":"SUCCESS"}`:              `{"message":"SUCCESS","status":"success"}`,
	`{"status":"Fine"}`:                                     `{"status":"Fine"}`,

	`{"line":1.5}`:             `line must be a whole number, not 1.5`,
	`{"duration_ms":"1,234"}`:  `duration_ms must be a whole number, not "1,234"`,
	`{"duration_ms":1e30}`:     `duration_ms must be a whole number, not 1e30`,
	`{"cost":"NaN"}`:           `cost must be a number, not "NaN"`,
	`{"end":"soon"}`:           `end must be true or false, not "soon"`,
	`{"message":{}}`:           `message must be a string, not an object`,
	`{"labels":["",true]}`:     `labels[1] must be a string, not true`,
	`{"labels":["","",{},{}]}`: `labels has 4 entries; the limit is 2`,
	`[]`:                       `the body must be an object`,
	`{"line":`:                 `the body is not valid JSON: unexpected end of JSON input (at byte 8)`,
}

func TestAValueIsTakenInAnySpellingWithOneMeaning(t *testing.T) {
	for given, want := range bodies {
		var read body
		err := input.Decode("the body", []byte(given), &read)
		got, _ := json.Marshal(read)
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("%s gave %s, want %s", given, got, want)
		}
	}
}

func TestTimesAreReadAsProgramsWriteThem(t *testing.T) {
	nine := time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC)
	for want, spellings := range map[time.Time][]string{
		nine: {
			"2027-01-31T09:00:00Z", "2027-01-31t09:00:00z", "2027-01-31 09:00:00", "2027-01-31T09:00:00", "2027-01-31T09:00Z", "20270131T090000Z",
			"2027-01-31T11:00:00+02:00", "2027-01-31T11:00:00+0200", "2027-01-31 11:00:00+02", "2027-01-31 04:00:00 -0500", "2027-01-31 09:00:00 UTC",
			"2027-01-31 10:00:00 +0100 CET", "2027-01-31 10:00:00 +0100 CET m=+0.012", "2027-01-31T10:00+01:00[Europe/Berlin]", "Sun, 31 Jan 2027 09:00:00 GMT", "Sun Jan 31 09:00:00 UTC 2027",
			"Sun Jan 31 2027 10:00:00 GMT+0100 (Central European Standard Time)", "1801386000", "1801386000000", "1801386000000000", "1801386000000000000",
		},
		nine.Add(250 * time.Millisecond): {"2027-01-31 09:00:00.25", "2027-01-31 09:00:00,250", "1801386000.25", "1801386000250"},
		nine.Add(-9 * time.Hour):         {"2027-01-31"},
		{}:                               {"yesterday", "17", "20270131", "01/02/2027 09:00:00", "2027-01-31 09:00:00 CST", "2027-02-30 09:00:00", "09:00"},
	} {
		for _, spelling := range spellings {
			if got, ok := input.Time(spelling); !got.Equal(want) || ok == want.IsZero() {
				t.Errorf("%s gave %v, %v", spelling, got, ok)
			}
		}
	}
}

func TestEntriesAreCountedBeforeTheyAreDecoded(t *testing.T) {
	var lists [][]body
	list := "[{}" + strings.Repeat(",{}", input.MaxEntries/2) + "]"
	err := input.Decode("the body", []byte("["+list+","+list+"]"), &lists)
	if !fault.Is(err, fault.KindTooLarge) || lists != nil {
		t.Errorf("got %v and %d lists", err, len(lists))
	}
	err = input.Decode("the body", []byte(`{"metadata":[0`+strings.Repeat(",0", input.MaxValues)+"]}"), new(body))
	if !fault.Is(err, fault.KindTooLarge) {
		t.Errorf("got %v", err)
	}
}

// What is read, and written again by encoding/json, reads as the same.
func FuzzDecode(f *testing.F) {
	for given := range bodies {
		f.Add([]byte(given))
	}
	f.Add([]byte(`{"at":"2027-01-31 09:00:00.5 +0100 CET"}`))
	f.Fuzz(func(t *testing.T, given []byte) {
		var first, second body
		if err := input.Decode("the body", given, &first); err != nil {
			if _, refused := fault.As(err); !refused {
				t.Errorf("%s: %v", given, err)
			}
			return
		}
		written, err := json.Marshal(first)
		if err == nil {
			err = input.Decode("the body", written, &second)
		}
		if again, _ := json.Marshal(second); err != nil || !reflect.DeepEqual(written, again) {
			t.Errorf("%s became %s, then %s: %v", given, written, again, err)
		}
	})
}
