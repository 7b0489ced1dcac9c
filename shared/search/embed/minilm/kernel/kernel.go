// Package kernel is the arithmetic of a transformer, on tiles.
//
// A tile holds Lanes tokens side by side: one row of Lanes numbers for each
// feature. Every operation treats the lanes alike and apart, so each maps onto
// vector registers without a shuffle, and a token's result does not depend on
// its neighbours. Weights are only ever broadcast, so they are read as they lie
// in the model's file, with no packed copy.
package kernel

import "math"

// Lanes is the number of tokens in a tile.
const Lanes = 16

// MinRows is the number of rows that one step of Mul computes, and so the
// fewest that a Matrix may have.
const MinRows = 6

// wideTiles is the number of tiles in one step, where registers are wide enough.
const wideTiles = 4

// cacheFloats is how much of its input Mul keeps going back to: 384 KiB, which
// stays in a core's own cache.
const cacheFloats = 96 << 10

// Matrix is a view in which element (r, c) is Data[r*RowStep+c*ColStep].
type Matrix struct {
	Data             []float32
	Rows, Cols       int
	RowStep, ColStep int
}

// Tiles is a view in which row r of tile t starts at Data[t*TileStep+r*RowStep].
type Tiles struct {
	Data              []float32
	TileStep, RowStep int
}

var noBias [MinRows]float32

// Mul sets each tile of out to m times that tile of in, plus bias, which has
// one number for each row or is nil. The tiles of in are dense, of m.Cols rows.
func Mul(out Tiles, m Matrix, bias, in []float32) {
	size := m.Cols * Lanes
	tiles := len(in) / size
	// Assembly checks no bounds, so the furthest elements are touched here.
	_ = m.Data[(m.Rows-1)*m.RowStep+(m.Cols-1)*m.ColStep]
	_ = out.Data[(tiles-1)*out.TileStep+(m.Rows-1)*out.RowStep+Lanes-1]

	group := max(1, cacheFloats/size/wideTiles) * wideTiles
	for first := 0; first < tiles; first += group {
		end := min(first+group, tiles)
		for next := 0; next < m.Rows; next += MinRows {
			row := min(next, m.Rows-MinRows) // the last step overlaps the one before
			start := &noBias
			if bias != nil {
				start = (*[MinRows]float32)(bias[row:])
			}
			weights, t := m.Data[row*m.RowStep:], first
			// Attention takes many short steps on one tile, which making these views would slow.
			if end-first >= wideTiles {
				to, rows := out, m
				to.Data, rows.Data = out.Data[first*out.TileStep+row*out.RowStep:], weights
				t += mulWide(to, rows, in[first*size:end*size], start)
			}
			for ; t < end; t++ {
				mulStep(out.Data[t*out.TileStep+row*out.RowStep:], out.RowStep,
					weights, m.RowStep, m.ColStep, in[t*size:(t+1)*size], start)
			}
		}
	}
}

// GELU applies the exact (error function) GELU to whole rows.
func GELU(rows []float32) { gelu(rows[:len(rows)/Lanes*Lanes]) }

// Softmax replaces each lane of a tile with the softmax of scale times it.
func Softmax(tile []float32, scale float32) { softmax(tile[:len(tile)/Lanes*Lanes], scale*math.Log2E) }

// AddNorm sets a tile to the layer normalisation of itself plus delta. Gain and
// bias have one number for each row.
func AddNorm(tile, delta, gain, bias []float32) {
	size := len(gain) * Lanes
	addNorm(tile[:size], delta[:size], gain, bias[:len(gain)])
}
