package segment

import (
	"encoding/binary"
	"math"

	"perch/shared/search/index/dot"
)

// Vector is an embedding in a quarter of the space: a float32 scale, then a
// byte for each dimension, with 128 for zero, padded to a multiple of eight.
type Vector []byte

const scaleBytes = 4

func padded(dimensions int) int { return (dimensions + 7) / 8 * 8 }

// Quantize packs a vector of unit length.
func Quantize(v []float32) Vector {
	var peak, squares float64
	for _, x := range v {
		peak = max(peak, math.Abs(float64(x)))
	}
	code := make(Vector, scaleBytes+padded(len(v)))
	if peak == 0 {
		return code
	}
	for i, x := range v {
		step := math.Round(float64(x) * 127 / peak)
		code[scaleBytes+i] = byte(int(step) + 128)
		squares += step * step
	}
	binary.LittleEndian.PutUint32(code, math.Float32bits(float32(1/math.Sqrt(squares))))
	return code
}

// Mean returns the weighted mean of some vectors of one length.
func Mean(vectors []Vector, weights []float32) []float32 {
	var total float32
	for _, weight := range weights {
		total += weight
	}
	mean := make([]float32, len(vectors[0])-scaleBytes)
	for i, v := range vectors {
		factor := v.scale() * weights[i] / total
		for dimension, code := range v[scaleBytes:] {
			if code != 0 { // which is padding
				mean[dimension] += factor * float32(int(code)-128)
			}
		}
	}
	return mean
}

func (v Vector) scale() float32 { return math.Float32frombits(binary.LittleEndian.Uint32(v)) }

// Probe is a query's vector in 16-bit integers, for comparing with many others.
type Probe struct {
	steps []int16
	// bias is what the 128 in every byte adds to the sum.
	bias int32
}

// probeScale keeps a step within 16 bits, and a sum within 32 up to 65,536 dimensions.
const probeScale = 1 << 14

// NewProbe prepares a vector of at most unit length.
func NewProbe(v []float32) Probe {
	p := Probe{steps: make([]int16, padded(len(v)))}
	for i, x := range v {
		p.steps[i] = int16(math.Round(float64(x) * probeScale))
		p.bias += 128 * int32(p.steps[i])
	}
	return p
}

// Fits reports whether v has the probe's dimensions.
func (p Probe) Fits(v Vector) bool { return len(v) == scaleBytes+len(p.steps) }

// Cosine compares the probe with a vector that fits it.
func (p Probe) Cosine(v Vector) float32 {
	return float32(dot.Product(v[scaleBytes:], p.steps)-p.bias) * v.scale() / probeScale
}
