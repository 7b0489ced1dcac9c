package kernel

func mulStep(out []float32, outStep int, m []float32, rowStep, colStep int, tile []float32, bias *[MinRows]float32) {
	mulStepNEON(&out[0], outStep, &m[0], rowStep, colStep, &tile[0], len(tile)/Lanes, bias)
}

//go:noescape
func mulStepNEON(out *float32, outStep int, m *float32, rowStep, colStep int, tile *float32, cols int, bias *[MinRows]float32)
