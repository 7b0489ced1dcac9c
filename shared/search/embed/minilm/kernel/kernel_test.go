package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"perch/shared/search/kerneltest"
)

// Each test holds both the machine's own form and the portable one to the
// textbook formula in float64.

func numbers(seed uint64, n int, spread float64) []float32 {
	random := rand.New(rand.NewPCG(seed, uint64(n)))
	out := make([]float32, n)
	for i := range out {
		out[i] = float32(random.NormFloat64() * spread)
	}
	return out
}

func near(t rapid.TB, what string, got float32, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(float64(got)-want) <= tolerance) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestMulOfAnyShapeAndLayout(t *testing.T) {
	kerneltest.Each(t, rapid.MakeCheck(func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "seed")
		rows, cols := rapid.IntRange(MinRows, 20).Draw(t, "rows"), rapid.IntRange(1, 40).Draw(t, "cols")
		tiles := rapid.IntRange(1, 3*wideTiles).Draw(t, "tiles")
		m := Matrix{numbers(seed, rows*cols, 1), rows, cols, cols, 1}
		if rapid.Bool().Draw(t, "transposed") {
			m.RowStep, m.ColStep = 1, rows
		}
		bias, in := numbers(seed+1, rows, 1), numbers(seed+2, tiles*cols*Lanes, 1)
		const gap = 3 // between rows of the result, which must stay untouched
		out := Tiles{make([]float32, rows*(tiles*Lanes+gap)), Lanes, tiles*Lanes + gap}
		Mul(out, m, bias, in)
		portable := make([]float32, MinRows*Lanes)
		mulStepPortable(portable, Lanes, m.Data, m.RowStep, m.ColStep, in[:cols*Lanes], (*[MinRows]float32)(bias))

		for i, got := range out.Data {
			r, token := i/out.RowStep, i%out.RowStep
			if token >= tiles*Lanes {
				near(t, "gap", got, 0, 0)
				continue
			}
			want := float64(bias[r])
			for c := range cols {
				want += float64(m.Data[r*m.RowStep+c*m.ColStep]) * float64(in[(token/Lanes*cols+c)*Lanes+token%Lanes])
			}
			near(t, "Mul", got, want, 1e-4)
			if r < MinRows && token < Lanes {
				near(t, "portable", portable[r*Lanes+token], want, 1e-4)
			}
		}
	}))
}

func TestMulRefusesToLeaveItsSlices(t *testing.T) {
	for name, size := range map[string][2]int{"matrix": {11, 96}, "result": {12, 95}} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			Mul(Tiles{Data: make([]float32, size[1]), RowStep: Lanes}, Matrix{make([]float32, size[0]), 6, 2, 2, 1}, nil, make([]float32, 2*Lanes))
		})
	}
}

func TestGELU(t *testing.T) {
	in := slices.Concat(numbers(1, 200*Lanes, 2), numbers(2, 10*Lanes, 200), make([]float32, Lanes))
	for name, f := range map[string]func([]float32){"native": GELU, "portable": geluPortable} {
		out := slices.Clone(in)
		f(out)
		for i, x := range in {
			near(t, name, out[i], float64(x)/2*(1+math.Erf(float64(x)/math.Sqrt2)), 1e-6)
		}
	}
}

func TestSoftmax(t *testing.T) {
	portable := func(tile []float32, scale float32) { softmaxPortable(tile, scale*math.Log2E) }
	for name, f := range map[string]func([]float32, float32){"native": Softmax, "portable": portable} {
		for rows, spread := range map[int]float64{1: 1, 7: 5000, 256: 10} {
			in := numbers(3, rows*Lanes, spread)
			out := slices.Clone(in)
			f(out, 0.25)
			for i, x := range in {
				var sum float64
				for j := i % Lanes; j < len(in); j += Lanes {
					sum += math.Exp((float64(in[j]) - float64(x)) / 4)
				}
				near(t, name, out[i], 1/sum, 2e-6)
			}
		}
	}
}

func TestAddNorm(t *testing.T) {
	const rows = 37
	in, delta := numbers(4, rows*Lanes, 3), numbers(5, rows*Lanes, 1)
	gain, bias := numbers(6, rows, 1), numbers(7, rows, 1)
	for r := range rows {
		in[r*Lanes], delta[r*Lanes] = 0, 0 // a lane with no token in it
	}
	for name, f := range map[string]func(tile, delta, gain, bias []float32){"native": AddNorm, "portable": addNormPortable} {
		out := slices.Clone(in)
		f(out, delta, gain, bias)
		for i := range in {
			var mean, squares float64
			for j := i % Lanes; j < len(in); j += Lanes {
				x := float64(in[j] + delta[j])
				mean, squares = mean+x/rows, squares+x*x/rows
			}
			normal := (float64(in[i]+delta[i]) - mean) / math.Sqrt(squares-mean*mean+normEpsilon)
			near(t, name, out[i], normal*float64(gain[i/Lanes])+float64(bias[i/Lanes]), 1e-5)
		}
	}
}
