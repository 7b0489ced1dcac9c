// Package ollama embeds text on an Ollama server.
package ollama

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"perch/shared/base/egress"
	"perch/shared/search/embed"
)

const (
	batchSize     = 32
	maxReplyBytes = 16 << 20
	// timeout is for one batch, and leaves Ollama time to load its model.
	timeout = 2 * time.Minute
)

// Model is an embed.Embedder.
type Model struct{ endpoint, name string }

// New returns the model of this name on the server at baseURL, which is the
// operator's own and so is trusted as given.
func New(baseURL, name string) *Model {
	return &Model{endpoint: strings.TrimRight(baseURL, "/") + "/api/embed", name: name}
}

// ID names the model. Ollama's default tag is left out, as it changes nothing.
func (m *Model) ID() string { return "ollama:" + strings.TrimSuffix(m.name, ":latest") }

type request struct {
	Model string   `json:"model"`
	Input []string `json:"input"`
}

type reply struct {
	Embeddings [][]float32 `json:"embeddings"`
	Error      string      `json:"error"`
}

// Embed implements embed.Embedder. A server that is down, or lacks the model, is not ready.
func (m *Model) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	vectors := make([][]float32, 0, len(texts))
	for batch := range slices.Chunk(texts, batchSize) {
		got, err := m.ask(ctx, batch)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			return nil, fmt.Errorf("%w: Ollama: %w", embed.ErrNotReady, err)
		}
		vectors = append(vectors, got...)
	}
	for _, v := range vectors {
		if len(v) == 0 || len(v) != len(vectors[0]) {
			return nil, errors.New("the vectors from Ollama are empty, or differ in length")
		}
		embed.Normalize(v)
	}
	return vectors, nil
}

func (m *Model) ask(ctx context.Context, texts []string) ([][]float32, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := json.Marshal(request{Model: m.name, Input: texts})
	if err != nil {
		return nil, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, m.endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("OLLAMA_URL is not a URL")
	}
	post.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(post)
	if err != nil {
		return nil, egress.Scrub(err) // the URL may hold a token
	}
	defer response.Body.Close()
	var answer reply
	err = json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(&answer)
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, errors.New(cmp.Or(answer.Error, response.Status))
	case err != nil:
		return nil, fmt.Errorf("read reply: %w", err)
	case len(answer.Embeddings) != len(texts):
		return nil, fmt.Errorf("%d vectors came for %d texts", len(answer.Embeddings), len(texts))
	}
	return answer.Embeddings, nil
}
