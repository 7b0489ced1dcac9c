//go:build !amd64

package kernel

func mulWide(Tiles, Matrix, []float32, *[MinRows]float32) (tiles int) { return 0 }
