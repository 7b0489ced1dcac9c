package segment

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"perch/shared/search/embed"
	"perch/shared/search/kerneltest"
)

func unitVector(random *rand.Rand, dimensions int) []float32 {
	v := make([]float32, dimensions)
	for i := range v {
		v[i] = float32(random.NormFloat64())
	}
	embed.Normalize(v)
	return v
}

func TestCosineIsCloseToThatOfTheUnpackedVectors(t *testing.T) {
	kerneltest.Each(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		for _, dimensions := range []int{1, 7, 8, 100, 384, 1024, 65536} {
			t.Run(strconv.Itoa(dimensions), func(t *testing.T) {
				stored := unitVector(random, dimensions)
				for _, query := range [][]float32{stored, unitVector(random, dimensions)} {
					var want float64
					for i := range query {
						want += float64(query[i]) * float64(stored[i])
					}
					probe, packed := NewProbe(query), Quantize(stored)
					if !probe.Fits(packed) {
						t.Fatal("the probe does not fit")
					}
					if got := probe.Cosine(packed); !(math.Abs(float64(got)-want) < 0.005) {
						t.Errorf("got %v, want %v", got, want)
					}
				}
			})
		}
	})
}

// BenchmarkScan compares a query with 100,000 vectors that lie together, as a file's do.
func BenchmarkScan(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	probe, one := NewProbe(unitVector(random, 384)), Quantize(unitVector(random, 384))
	all := slices.Repeat(one, 100_000)
	kerneltest.Each(b, func(b *testing.B) {
		for b.Loop() {
			for v := range slices.Chunk(all, len(one)) {
				probe.Cosine(v)
			}
		}
	})
}
