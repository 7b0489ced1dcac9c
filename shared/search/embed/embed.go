// Package embed turns text into vectors. It owns the port, and the measure of
// text that chunking uses. The models live in subpackages, and what is done
// with a vector belongs to index.
package embed

import (
	"context"
	"errors"
	"fmt"
	"math"

	"perch/shared/search/embed/wordpiece"
)

// Embedder is a model. It is safe for concurrent use.
type Embedder interface {
	// ID names the model without loading it. Vectors may be compared only if
	// their IDs are equal, and all vectors of one ID have the same length.
	ID() string
	// Embed returns one vector of unit length for each text, in order. It
	// returns an error that wraps ErrNotReady if there is no model to ask yet,
	// and ErrOff if there never will be. It stops soon after ctx ends.
	Embed(ctx context.Context, texts []string) ([][]float32, error)
}

var (
	// ErrNotReady means that the model is on its way, or could not be had. The
	// whole text of an error that wraps it says which, and is safe to show.
	ErrNotReady = errors.New("the embedding model is not ready")
	// ErrDownloading is the ErrNotReady that ends by itself, and is worth waiting for.
	ErrDownloading = fmt.Errorf("%w: downloading", ErrNotReady)
	// ErrThrottled is the ErrNotReady of a service that is over its quota. It is worth asking again in some minutes.
	ErrThrottled = fmt.Errorf("%w: its service is throttling requests", ErrNotReady)
	// ErrOff means that the operator chose to run without a model.
	ErrOff = errors.New("embedding is turned off (PERCH_EMBEDDER=none)")
)

// None is the Embedder of a Perch that searches by keyword alone.
type None struct{}

// ID is empty, as that of no real model is.
func (None) ID() string { return "" }

// Embed returns ErrOff.
func (None) Embed(context.Context, []string) ([][]float32, error) { return nil, ErrOff }

// MaxTokens is the most text, as Tokens counts it, that the built-in model
// reads in one pass. It embeds a longer text in several, and averages them.
const MaxTokens = 254

// Tokens counts the built-in model's tokens in text. It needs no model file, so
// a document is cut into the same chunks whichever model is present, if any.
// The counts of texts joined by white space add up.
func Tokens(text string) int { return len(wordpiece.Encode(text)) }

// Normalize scales v to unit length, in place. A zero vector stays as it is.
func Normalize(v []float32) {
	var squares float64
	for _, x := range v {
		squares += float64(x) * float64(x)
	}
	if squares == 0 {
		return
	}
	scale := float32(1 / math.Sqrt(squares))
	for i := range v {
		v[i] *= scale
	}
}
