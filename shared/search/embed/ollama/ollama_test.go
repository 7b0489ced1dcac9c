package ollama

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"perch/shared/search/embed"
)

func TestVectorsComeInOrderAndOfUnitLength(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			Model string
			Input []string
		}
		if err := json.NewDecoder(r.Body).Decode(&asked); err != nil || r.URL.Path != "/api/embed" || asked.Model != "all-minilm" {
			t.Errorf("%s asked for %+v: %v", r.URL, asked, err)
		}
		fmt.Fprintf(w, `{"embeddings":[%s]}`, strings.Join(asked.Input, ","))
	}))
	defer server.Close()
	texts := append(slices.Repeat([]string{"[2,0]"}, batchSize), "[0,-5]")
	vectors, err := New(server.URL+"/", "all-minilm").Embed(t.Context(), texts)
	want := append(slices.Repeat([][]float32{{1, 0}}, batchSize), []float32{0, -1})
	if err != nil || !slices.EqualFunc(vectors, want, slices.Equal) {
		t.Errorf("got %v, %v", vectors, err)
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	for _, c := range []struct {
		status      int
		body, cause string
	}{
		{404, `{"error":"model \"x\" not found, try pulling it first"}`, "try pulling it first"},
		{502, `<html>`, "502 Bad Gateway"},
		{200, `<html>`, "read reply"},
		{200, `{"embeddings":[[1]]}`, "1 vectors came for 2 texts"},
		{200, `{"embeddings":[[1],[1,0]]}`, "differ in length"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		_, err := New(server.URL, "x").Embed(t.Context(), []string{"a", "b"})
		server.Close()
		if err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: got %v, want %q", c.body, err, c.cause)
		}
	}
}

func TestAServerThatHangsUpIsNotReadyAndItsURLStaysPrivate(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	_, err := New(server.URL+"/CANARY", "x").Embed(t.Context(), []string{"a"})
	if !errors.Is(err, embed.ErrNotReady) || strings.Contains(err.Error(), "CANARY") {
		t.Errorf("got %v", err)
	}
}
