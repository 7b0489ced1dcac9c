package minilm

import (
	"math"

	"perch/shared/search/embed"
	"perch/shared/search/embed/minilm/kernel"
)

const (
	lanes    = kernel.Lanes
	tileSize = width * lanes
	// passTokens is the most tokens in one pass: the longest sequence, with its two markers.
	passTokens = embed.MaxTokens + 2
	// stride is the step between rows of keys or values. The spare tile keeps
	// the rows from falling into the same cache sets, and gives a sequence of
	// fewer than kernel.MinRows tokens something harmless to read past its end.
	stride = passTokens + lanes
)

// A sequence is tokens that attend to one another.
type sequence struct {
	ids []int32
	// sum is the sum of the tokens' outputs, once a pass has run.
	sum [width]float32
}

// A pass runs several sequences through the model together, end to end in the
// same tiles. The weights are then read once for all, and no lanes are wasted
// between them. Its buffers are reused.
type pass struct {
	state, query, attended, delta [width * passTokens]float32 // tiles
	expanded                      [inner * passTokens]float32 // tiles
	keys, values                  [width * stride]float32     // a row for each feature
	scores                        [passTokens * lanes]float32 // one tile: a row for each key
	head                          [headWidth * lanes]float32  // one tile
}

// run fills in the sums of sequences, which have at most passTokens in all.
func (p *pass) run(w *weights, sequences []*sequence) {
	tiles := p.lookUp(w, sequences)
	state, attended := p.state[:tiles*tileSize], p.attended[:tiles*tileSize]
	expanded := p.expanded[:tiles*inner*lanes]
	clear(attended)
	p.addNorm(w.norm, tiles)
	for i := range w.layers {
		l := &w.layers[i]
		l.query.apply(p.query[:], state)
		l.key.applyByRow(p.keys[:], state)
		l.value.applyByRow(p.values[:], state)
		from := 0
		for _, s := range sequences {
			p.attend(from, from+len(s.ids))
			from += len(s.ids)
		}
		l.mix.apply(p.delta[:], attended)
		p.addNorm(l.mixNorm, tiles)
		l.expand.apply(expanded, state)
		kernel.GELU(expanded)
		l.shrink.apply(p.delta[:], expanded)
		p.addNorm(l.shrinkNorm, tiles)
	}
	p.pool(sequences)
}

// column is where a token's first feature is; each next one is lanes further on.
func column(token int) int { return token/lanes*tileSize + token%lanes }

// lookUp puts each token's embedding in delta, beside an empty state, and
// returns the number of tiles in use.
func (p *pass) lookUp(w *weights, sequences []*sequence) int {
	tokens := 0
	for _, s := range sequences {
		tokens += len(s.ids)
	}
	tiles := (tokens + lanes - 1) / lanes
	clear(p.state[:tiles*tileSize])
	clear(p.delta[:tiles*tileSize])
	token := 0
	for _, s := range sequences {
		for position, id := range s.ids {
			word, place, out := w.words[int(id)*width:], w.positions[position*width:], p.delta[column(token):]
			for f := range width {
				out[f*lanes] = word[f] + w.segments[f] + place[f]
			}
			token++
		}
	}
	return tiles
}

func (d dense) apply(out, in []float32) {
	kernel.Mul(kernel.Tiles{Data: out, TileStep: d.matrix.Rows * lanes, RowStep: lanes}, d.matrix, d.bias, in)
}

// applyByRow lays its result out as a matrix, for attend to multiply by.
func (d dense) applyByRow(out, in []float32) {
	kernel.Mul(kernel.Tiles{Data: out, TileStep: lanes, RowStep: stride}, d.matrix, d.bias, in)
}

func (p *pass) addNorm(n norm, tiles int) {
	for t := range tiles {
		kernel.AddNorm(p.state[t*tileSize:], p.delta[t*tileSize:], n.gain, n.bias)
	}
}

// attend computes self-attention among the tokens from..to. It works on whole
// tiles of queries, and keeps only the lanes that are this sequence's.
func (p *pass) attend(from, to int) {
	n := to - from
	scores := p.scores[:n*lanes]
	for feature := 0; feature < width; feature += headWidth {
		at := feature*stride + from
		keys := kernel.Matrix{Data: p.keys[at:], Rows: max(n, kernel.MinRows), Cols: headWidth, RowStep: 1, ColStep: stride}
		values := kernel.Matrix{Data: p.values[at:], Rows: headWidth, Cols: n, RowStep: stride, ColStep: 1}
		for tile := from / lanes; tile*lanes < to; tile++ {
			start := tile*tileSize + feature*lanes
			kernel.Mul(kernel.Tiles{Data: p.scores[:], RowStep: lanes}, keys, nil, p.query[start:start+len(p.head)])
			kernel.Softmax(scores, float32(1/math.Sqrt(headWidth)))
			kernel.Mul(kernel.Tiles{Data: p.head[:], RowStep: lanes}, values, nil, scores)
			copyLanes(p.attended[start:], p.head[:], max(from-tile*lanes, 0), min(to-tile*lanes, lanes))
		}
	}
}

func copyLanes(out, tile []float32, from, to int) {
	if to-from == lanes {
		copy(out, tile)
		return
	}
	for row := 0; row < len(tile); row += lanes {
		copy(out[row+from:row+to], tile[row+from:])
	}
}

func (p *pass) pool(sequences []*sequence) {
	token := 0
	for _, s := range sequences {
		for range s.ids {
			in := p.state[column(token):]
			for f := range s.sum {
				s.sum[f] += in[f*lanes]
			}
			token++
		}
	}
}
