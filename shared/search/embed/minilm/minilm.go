// Package minilm runs sentence-transformers/all-MiniLM-L6-v2 in the process,
// over its weights as they lie in the published file. Getting that file, and
// checking it, is left to modelfile.
package minilm

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"

	"perch/shared/search/embed"
	"perch/shared/search/embed/modelfile"
)

// File is the one file that the model needs.
var File = modelfile.Pin{
	Repo:   "sentence-transformers/all-MiniLM-L6-v2",
	Name:   "model.safetensors",
	Size:   90868376,
	SHA256: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
}

// Options say where the model's file is, and where to get it if it is not.
type Options = modelfile.Options

// Model is an embed.Embedder. It touches no file until the first Embed.
type Model struct {
	file   *modelfile.Keeper
	loaded atomic.Pointer[loaded]
}

// loaded keeps a mapping alive for as long as weights point into it.
type loaded struct {
	mapping *modelfile.Mapping
	weights *weights
}

// New returns the model.
func New(options Options) *Model { return &Model{file: modelfile.Keep(File, options)} }

// ID names the model.
func (*Model) ID() string { return embed.BuiltinID }

// Embed implements embed.Embedder.
func (m *Model) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	mapping, err := m.file.Open(ctx)
	if err != nil {
		return nil, err
	}
	current := m.loaded.Load()
	if current == nil || current.mapping != mapping {
		w, err := readWeights(mapping.Bytes())
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", File.Name, err)
		}
		current = &loaded{mapping, w}
		m.loaded.Store(current)
	}
	defer runtime.KeepAlive(mapping)
	return current.weights.embed(ctx, texts)
}

// Loaded reports whether the model has embedded before, and so needs no download.
func (m *Model) Loaded() bool { return m.loaded.Load() != nil }

// Close ends a download that is under way.
func (m *Model) Close() { m.file.Close() }
