package kernel

import "golang.org/x/sys/cpu"

func hasAVX2() bool { return cpu.X86.HasAVX2 && cpu.X86.HasFMA }

func mulStep(out []float32, outStep int, m []float32, rowStep, colStep int, tile []float32, bias *[MinRows]float32) {
	if !hasAVX2() {
		mulStepPortable(out, outStep, m, rowStep, colStep, tile, bias)
		return
	}
	mulStepAVX2(&out[0], outStep, &m[0], rowStep, colStep, &tile[0], len(tile)/Lanes, bias)
}

func gelu(rows []float32) {
	if !hasAVX2() {
		geluPortable(rows)
		return
	}
	geluAVX2(&rows[0], len(rows)/Lanes, expFloor)
}

func softmax(tile []float32, log2Scale float32) {
	if !hasAVX2() {
		softmaxPortable(tile, log2Scale)
		return
	}
	softmaxAVX2(&tile[0], len(tile)/Lanes, log2Scale, expFloor)
}

func addNorm(tile, delta, gain, bias []float32) {
	if !hasAVX2() {
		addNormPortable(tile, delta, gain, bias)
		return
	}
	addNormAVX2(&tile[0], &delta[0], &gain[0], &bias[0], len(gain), normEpsilon)
}

//go:noescape
func mulStepAVX2(out *float32, outStep int, m *float32, rowStep, colStep int, tile *float32, cols int, bias *[MinRows]float32)

//go:noescape
func geluAVX2(x *float32, rows int, floor float32)

//go:noescape
func softmaxAVX2(tile *float32, rows int, log2Scale, floor float32)

//go:noescape
func addNormAVX2(tile, delta, gain, bias *float32, rows int, epsilon float32)
