package kernel

func mulStep(out []float32, outStep int, m []float32, rowStep, colStep int, tile []float32, bias *[MinRows]float32) {
	mulStepNEON(&out[0], outStep, &m[0], rowStep, colStep, &tile[0], len(tile)/Lanes, bias)
}

func gelu(rows []float32) { geluNEON(&rows[0], len(rows)/Lanes, expFloor) }

func softmax(tile []float32, log2Scale float32) {
	softmaxNEON(&tile[0], len(tile)/Lanes, log2Scale, expFloor)
}

func addNorm(tile, delta, gain, bias []float32) {
	addNormNEON(&tile[0], &delta[0], &gain[0], &bias[0], len(gain), normEpsilon)
}

//go:noescape
func mulStepNEON(out *float32, outStep int, m *float32, rowStep, colStep int, tile *float32, cols int, bias *[MinRows]float32)

//go:noescape
func geluNEON(x *float32, rows int, floor float32)

//go:noescape
func softmaxNEON(tile *float32, rows int, log2Scale, floor float32)

//go:noescape
func addNormNEON(tile, delta, gain, bias *float32, rows int, epsilon float32)
