package kernel

import "golang.org/x/sys/cpu"

// mulWide does mulStep's work for the first rows of m on as many tiles as it
// can take wideTiles at a time, and returns how many. The sums are the same to the bit.
func mulWide(out Tiles, m Matrix, in []float32, bias *[MinRows]float32) (tiles int) {
	size := m.Cols * Lanes
	for ; cpu.X86.HasAVX512F && (tiles+wideTiles)*size <= len(in); tiles += wideTiles {
		mulWideAVX512(&out.Data[tiles*out.TileStep], out.RowStep, out.TileStep, &m.Data[0], m.RowStep, m.ColStep, &in[tiles*size], m.Cols, bias)
	}
	return tiles
}

//go:noescape
func mulWideAVX512(out *float32, outStep, tileStep int, m *float32, rowStep, colStep int, tiles *float32, cols int, bias *[MinRows]float32)
