package kernel

import "math"

type row = [Lanes]float32

func mulStepPortable(out []float32, outStep int, m []float32, rowStep, colStep int, tile []float32, bias *[MinRows]float32) {
	// Two rows by four lanes is as many sums as stay in scalar registers.
	for r := 0; r < MinRows; r += 2 {
		for lane := 0; lane < Lanes; lane += 4 {
			a0, b0 := bias[r], bias[r+1]
			a1, a2, a3, b1, b2, b3 := a0, a0, a0, b0, b0, b0
			for at, i := r*rowStep, lane; i < len(tile); at, i = at+colStep, i+Lanes {
				a, b, x := m[at], m[at+rowStep], tile[i:i+4:i+4]
				a0, a1, a2, a3 = a0+a*x[0], a1+a*x[1], a2+a*x[2], a3+a*x[3]
				b0, b1, b2, b3 = b0+b*x[0], b1+b*x[1], b2+b*x[2], b3+b*x[3]
			}
			*(*[4]float32)(out[r*outStep+lane:]) = [4]float32{a0, a1, a2, a3}
			*(*[4]float32)(out[(r+1)*outStep+lane:]) = [4]float32{b0, b1, b2, b3}
		}
	}
}

// expFloor keeps powers of two far enough above zero that no product with one
// is subnormal, which many processors are slow at.
const expFloor = -80

// exp2Terms is the Taylor series of 2^f, highest power first.
var exp2Terms = [7]float32{1.540353e-4, 1.3333558e-3, 9.618129e-3, 5.550411e-2, 0.2402265, math.Ln2, 1}

// exp2 is 2^x for x <= 0, to within 3 parts in 10 million.
func exp2(x float32) float32 {
	if x < expFloor {
		x = expFloor
	}
	n := int32(x - 0.5)
	f, c := x-float32(n), &exp2Terms
	p := (((((c[0]*f+c[1])*f+c[2])*f+c[3])*f+c[4])*f+c[5])*f + c[6]
	return math.Float32frombits(math.Float32bits(p) + uint32(n<<23))
}

// The upper tail of the normal distribution at x >= 0 is close to
// t * polynomial(t) * 2^(tailDecay*x*x), with t = 1/(1+tailScale*x). This is
// formula 7.1.26 of Abramowitz and Stegun, halved.
var (
	tailTerms         = [5]float32{1.061405429 / 2, -1.453152027 / 2, 1.421413741 / 2, -0.284496736 / 2, 0.254829592 / 2}
	tailScale float32 = 0.3275911 / math.Sqrt2
	tailDecay float32 = -math.Log2E / 2
)

func geluPortable(rows []float32) {
	c := &tailTerms
	for i, x := range rows {
		size := math.Float32frombits(math.Float32bits(x) &^ (1 << 31))
		t := 1 / (1 + tailScale*size)
		tail := ((((c[0]*t+c[1])*t+c[2])*t+c[3])*t + c[4]) * t * exp2(tailDecay*x*x)
		rows[i] = (x+size)/2 - size*tail
	}
}

func softmaxPortable(tile []float32, log2Scale float32) {
	top := row(tile)
	var sum row
	for i, x := range tile {
		top[i%Lanes] = max(top[i%Lanes], x)
	}
	for i, x := range tile {
		tile[i] = exp2((x - top[i%Lanes]) * log2Scale)
		sum[i%Lanes] += tile[i]
	}
	for lane := range sum {
		sum[lane] = 1 / sum[lane]
	}
	for i := range tile {
		tile[i] *= sum[i%Lanes]
	}
}

// normEpsilon is BERT's guard against a variance of zero.
const normEpsilon = 1e-12

func addNormPortable(tile, delta, gain, bias []float32) {
	var mean, scale row
	rows := float32(len(gain))
	for i := range tile {
		tile[i] += delta[i]
		mean[i%Lanes] += tile[i]
	}
	for lane := range mean {
		mean[lane] /= rows
	}
	for i := range tile {
		tile[i] -= mean[i%Lanes]
		scale[i%Lanes] += tile[i] * tile[i]
	}
	for lane, squares := range scale {
		scale[lane] = float32(1 / math.Sqrt(float64(squares/rows+normEpsilon)))
	}
	for i := range tile {
		tile[i] = tile[i]*scale[i%Lanes]*gain[i/Lanes] + bias[i/Lanes]
	}
}
