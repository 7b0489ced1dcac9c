package minilm

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"perch/shared/search/embed"
	"perch/shared/search/embed/minilm/kernel"
	"perch/shared/search/embed/wordpiece"
)

// randomWeights is one layer of the real width, over the first 2,100 words.
func randomWeights() *weights {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := func(n int, spread float32) []float32 {
		out := make([]float32, n)
		for i := range out {
			out[i] = (random.Float32() - 0.5) * spread
		}
		return out
	}
	newDense := func(rows, cols int) dense {
		return dense{kernel.Matrix{Data: numbers(rows*cols, 0.3), Rows: rows, Cols: cols, RowStep: cols, ColStep: 1}, numbers(rows, 1)}
	}
	newNorm := func() norm { return norm{numbers(width, 3), numbers(width, 0.2)} }
	square := func() dense { return newDense(width, width) }
	return &weights{
		words: numbers(2100*width, 1), positions: numbers(positions*width, 1), segments: numbers(width, 1), norm: newNorm(),
		layers: []layer{{square(), square(), square(), square(), newNorm(), newDense(inner, width), newDense(width, inner), newNorm()}},
	}
}

func (d dense) plain(x []float64) []float64 {
	out := make([]float64, d.matrix.Rows)
	for r := range out {
		out[r] = float64(d.bias[r])
		for c, w := range d.matrix.Data[r*len(x) : (r+1)*len(x)] {
			out[r] += float64(w) * x[c]
		}
	}
	return out
}

func (n norm) plain(x, delta []float64) {
	var mean, squares float64
	for f := range x {
		x[f] += delta[f]
		mean, squares = mean+x[f]/width, squares+x[f]*x[f]/width
	}
	for f := range x {
		x[f] = (x[f]-mean)/math.Sqrt(squares-mean*mean)*float64(n.gain[f]) + float64(n.bias[f])
	}
}

// plain is BERT as the paper gives it, a token at a time.
func (w *weights) plain(text string) []float32 {
	l := w.layers[0]
	var states, keys, values [][]float64
	for position, id := range slices.Concat([]int32{wordpiece.Start}, wordpiece.Encode(text), []int32{wordpiece.End}) {
		x := make([]float64, width)
		for f := range x {
			x[f] = float64(w.words[int(id)*width+f] + w.positions[position*width+f] + w.segments[f])
		}
		w.norm.plain(x, make([]float64, width))
		states, keys, values = append(states, x), append(keys, l.key.plain(x)), append(values, l.value.plain(x))
	}
	vector := make([]float32, width)
	for _, x := range states {
		query, attended := l.query.plain(x), make([]float64, width)
		for head := 0; head < width; head += headWidth {
			scores, total := make([]float64, len(keys)), 0.0
			for j := range keys {
				for f := head; f < head+headWidth; f++ {
					scores[j] += query[f] * keys[j][f]
				}
				scores[j] = math.Exp(scores[j] / math.Sqrt(headWidth))
				total += scores[j]
			}
			for j := range values {
				for f := head; f < head+headWidth; f++ {
					attended[f] += scores[j] / total * values[j][f]
				}
			}
		}
		l.mixNorm.plain(x, l.mix.plain(attended))
		expanded := l.expand.plain(x)
		for f, y := range expanded {
			expanded[f] = y / 2 * (1 + math.Erf(y/math.Sqrt2))
		}
		l.shrinkNorm.plain(x, l.shrink.plain(expanded))
		for f := range x {
			vector[f] += float32(x[f])
		}
	}
	embed.Normalize(vector)
	return vector
}

func TestABatchGivesWhatPlainBERTGivesForEachText(t *testing.T) {
	w := randomWeights()
	texts := []string{"a b c", "", "the one of it , that was in 1 2 3 4 5 6 7", "he"}
	batch, err := w.embed(t.Context(), texts)
	if err != nil {
		t.Fatal(err)
	}
	for i, text := range texts {
		for f, want := range w.plain(text) {
			if !(math.Abs(float64(batch[i][f]-want)) < 1e-5) {
				t.Fatalf("%q, feature %d: got %v, want %v", text, f, batch[i][f], want)
			}
		}
		if alone, _ := w.embed(t.Context(), texts[i:i+1]); !slices.Equal(alone[0], batch[i]) {
			t.Errorf("%q has another vector alone than in a batch", text)
		}
	}
}

func TestNoTokenOfALongTextIsLeftOut(t *testing.T) {
	for _, n := range []int{0, 1, embed.MaxTokens, embed.MaxTokens + 1, 2 * embed.MaxTokens, 5000} {
		ids := make([]int32, n)
		for i := range ids {
			ids[i] = int32(i)
		}
		var read []int32
		for _, batch := range pack(split(ids)) {
			tokens := 0
			for _, s := range batch {
				read, tokens = append(read, s.ids[1:len(s.ids)-1]...), tokens+len(s.ids)
			}
			if tokens > passTokens {
				t.Errorf("%d tokens: a pass has %d", n, tokens)
			}
		}
		if !slices.Equal(read, ids) {
			t.Errorf("%d tokens: the passes read %d", n, len(read))
		}
	}
}

func TestEmbedStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := new(weights).embed(ctx, []string{"a"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestWithoutItsFileTheModelIsNotReady(t *testing.T) {
	_, err := New(Options{Dir: t.TempDir()}).Embed(t.Context(), []string{"a"})
	if !errors.Is(err, embed.ErrNotReady) || !strings.Contains(err.Error(), "model.safetensors") {
		t.Errorf("got %v", err)
	}
}

func FuzzSmallFilesAreRefused(f *testing.F) {
	header := `{"embeddings.word_embeddings.weight":{"dtype":"F32","shape":[30522,384],"data_offsets":[0,46881792]}}`
	f.Add(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff{}"))
	f.Add([]byte("<html>"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, err := readWeights(file); err == nil {
			t.Error("accepted")
		}
	})
}
