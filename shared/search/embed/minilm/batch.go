package minilm

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"perch/shared/search/embed"
	"perch/shared/search/embed/wordpiece"
)

var passes = sync.Pool{New: func() any { return new(pass) }}

// embed spreads texts over the cores. A text's vector is the same to the last
// bit whatever it is batched with.
func (w *weights) embed(ctx context.Context, texts []string) ([][]float32, error) {
	windows := make([][]*sequence, len(texts))
	for i, text := range texts {
		windows[i] = split(wordpiece.Encode(text))
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, batch := range pack(slices.Concat(windows...)) {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			p := passes.Get().(*pass)
			defer passes.Put(p)
			p.run(w, batch)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	vectors := make([][]float32, len(texts))
	for i := range vectors {
		// Normalising makes the sum over tokens their mean as well.
		vectors[i] = make([]float32, width)
		for _, s := range windows[i] {
			for f, x := range s.sum {
				vectors[i][f] += x
			}
		}
		embed.Normalize(vectors[i])
	}
	return vectors, nil
}

// split cuts a text's tokens into the fewest even windows that the model reads whole.
func split(ids []int32) []*sequence {
	windows := make([]*sequence, max(1, (len(ids)+embed.MaxTokens-1)/embed.MaxTokens))
	for i := range windows {
		part := ids[i*len(ids)/len(windows) : (i+1)*len(ids)/len(windows)]
		windows[i] = &sequence{ids: slices.Concat([]int32{wordpiece.Start}, part, []int32{wordpiece.End})}
	}
	return windows
}

// pack groups neighbouring sequences into batches that each fit a pass.
func pack(sequences []*sequence) [][]*sequence {
	var batches [][]*sequence
	room := 0
	for _, s := range sequences {
		if len(s.ids) > room {
			batches, room = append(batches, nil), passTokens
		}
		last := &batches[len(batches)-1]
		*last, room = append(*last, s), room-len(s.ids)
	}
	return batches
}
