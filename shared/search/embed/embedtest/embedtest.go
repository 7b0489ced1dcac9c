// Package embedtest has an embedder for tests that must run without a model.
package embedtest

import (
	"cmp"
	"context"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"sync"
	"unicode"

	"perch/shared/search/embed"
)

// Dimensions is the length of a Fake's vectors, which is the built-in model's.
const Dimensions = 384

// Fake embeds a text as the sum of a fixed random vector for each of its words,
// so texts are near when they share words. The zero value is ready to use.
type Fake struct {
	// Name is the ID. Fakes of different names give unrelated vectors.
	Name string
	// Synonyms maps a lower-case word to the one that it is embedded as, which
	// lets a test find by meaning what no keyword would.
	Synonyms map[string]string

	mu    sync.Mutex
	err   error
	count int
}

// ID is Name, or "fake".
func (f *Fake) ID() string { return cmp.Or(f.Name, "fake") }

// Fail makes Embed return err, until it is called with nil.
func (f *Fake) Fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = err
}

// Count is the number of texts embedded so far.
func (f *Fake) Count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.count
}

// Embed implements embed.Embedder.
func (f *Fake) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := cmp.Or(ctx.Err(), f.err); err != nil {
		return nil, err
	}
	f.count += len(texts)
	vectors := make([][]float32, len(texts))
	for i, text := range texts {
		vectors[i] = f.vector(text)
	}
	return vectors, nil
}

func (f *Fake) vector(text string) []float32 {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	if len(words) == 0 {
		words = []string{""}
	}
	v := make([]float32, Dimensions)
	for _, word := range words {
		seed := fnv.New64a()
		seed.Write([]byte(f.ID() + " " + cmp.Or(f.Synonyms[word], word)))
		random := rand.NewPCG(seed.Sum64(), 0)
		for i := 0; i < Dimensions; i += 8 {
			bits := random.Uint64()
			for j := range 8 {
				v[i+j] += float32(int8(bits>>(8*j))) + 0.5
			}
		}
	}
	embed.Normalize(v)
	return v
}
