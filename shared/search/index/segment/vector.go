package segment

import (
	"encoding/binary"
	"math"
)

// Vector is an embedding in a quarter of the space: a float32 scale, then a
// byte for each dimension, with 128 for zero, padded to a multiple of eight.
type Vector []byte

const scaleBytes = 4

// Quantize packs a vector of unit length.
func Quantize(v []float32) Vector {
	var peak, squares float64
	for _, x := range v {
		peak = max(peak, math.Abs(float64(x)))
	}
	code := make(Vector, scaleBytes+(len(v)+7)/8*8)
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

// Probe is a query's vector, laid out for comparing with many others.
//
// One 64-bit multiplication handles two dimensions: with a and b in the halves
// of one factor, and y and x in those of the other, the upper half of the
// product is ax + by. That halves the multiplications, with no assembly.
type Probe struct {
	pairs [][4]uint64
	// bias is what the 128 in every byte adds to the sum.
	bias uint32
}

// probeScale keeps both halves of a sum within 32 bits, up to 65,536 dimensions.
const probeScale = 1 << 14

// NewProbe prepares a vector of at most unit length.
func NewProbe(v []float32) Probe {
	p := Probe{pairs: make([][4]uint64, (len(v)+7)/8)}
	for i, x := range v {
		step := uint64(int64(math.Round(float64(x) * probeScale)))
		p.bias += 128 * uint32(step)
		if i%8 < 4 {
			step <<= 32
		}
		p.pairs[i/8][i%4] += step
	}
	return p
}

// Fits reports whether v has the probe's dimensions.
func (p Probe) Fits(v Vector) bool { return len(v) == scaleBytes+8*len(p.pairs) }

// Cosine compares the probe with a vector that fits it.
func (p Probe) Cosine(v Vector) float32 {
	var total uint64
	code, pairs := v[scaleBytes:], p.pairs
	// Four words at a time, since the loop's own checks cost as much as a word.
	for ; len(pairs) >= 4 && len(code) >= 32; code, pairs = code[32:], pairs[4:] {
		total += dot8(code, &pairs[0]) + dot8(code[8:], &pairs[1]) + dot8(code[16:], &pairs[2]) + dot8(code[24:], &pairs[3])
	}
	for i := range pairs {
		total += dot8(code[8*i:], &pairs[i])
	}
	return float32(int32(uint32(total>>32)-p.bias)) * v.scale() / probeScale
}

// dot8 multiplies eight dimensions, and has their sum in its upper half.
func dot8(code []byte, q *[4]uint64) uint64 {
	const lanes = 0xff_0000_00ff
	w := binary.LittleEndian.Uint64(code)
	return w&lanes*q[0] + w>>8&lanes*q[1] + w>>16&lanes*q[2] + w>>24&lanes*q[3]
}
