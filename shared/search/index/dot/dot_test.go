package dot_test

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"perch/shared/search/index/dot"
	"perch/shared/search/kerneltest"
)

func TestProductOfAnyLengthAndAlignment(t *testing.T) {
	kerneltest.Each(t, rapid.MakeCheck(func(t *rapid.T) {
		length, skip := dot.Step*rapid.IntRange(0, 13).Draw(t, "steps"), rapid.IntRange(0, 7).Draw(t, "skip")
		// The numbers before and after the slices must not count.
		size := skip + length + dot.Step
		code := rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "code")[skip:][:length]
		query := rapid.SliceOfN(rapid.Int16(), size, size).Draw(t, "query")[skip:][:length]
		var want int32
		for i := range code {
			want += int32(code[i]) * int32(query[i])
		}
		if got := dot.Product(code, query); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	}))
}

func TestProductWrapsAndNeverSaturates(t *testing.T) {
	const length = 4096 + dot.Step
	kerneltest.Each(t, func(t *testing.T) {
		for _, extreme := range []int16{math.MinInt16, math.MaxInt16} {
			got := dot.Product(slices.Repeat([]byte{255}, length), slices.Repeat([]int16{extreme}, length))
			if want := int32(length * 255 * int64(extreme)); got != want {
				t.Errorf("%d: got %d, want %d", extreme, got, want)
			}
		}
	})
}

func TestProductRefusesToLeaveItsSlices(t *testing.T) {
	for name, lengths := range map[string][2]int{"short query": {16, 8}, "part of a step": {12, 12}} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			dot.Product(make([]byte, lengths[0]), make([]int16, lengths[1]))
		})
	}
}
