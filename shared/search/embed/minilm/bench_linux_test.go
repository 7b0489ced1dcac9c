//go:build integration

package minilm_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"perch/shared/search/embed"
	"perch/shared/search/embed/minilm"
	"perch/shared/search/kerneltest"
)

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// cpuTimed is the processor time that this process spends while f runs.
func cpuTimed(b *testing.B, f func()) time.Duration {
	used := func() time.Duration {
		var clock unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &clock); err != nil {
			b.Fatal(err)
		}
		return time.Duration(clock.Nano())
	}
	start := used()
	f()
	return used() - start
}

// BenchmarkBesideONNXRuntime compares CPU time, for each kernel that the
// processor can run. The two take turns in short rounds, so that a change in load
// falls on both. Perch's time includes tokenizing and pooling; onnxruntime's does
// not, and it always uses the widest instructions that the processor has.
func BenchmarkBesideONNXRuntime(b *testing.B) {
	model, ref := realModel(b), startReference(b)
	kerneltest.Each(b, func(b *testing.B) {
		for _, tokens := range []int{16, 200} {
			b.Run(fmt.Sprintf("tokens=%d", tokens), func(b *testing.B) { compareTimes(b, model, ref, tokens) })
		}
	})
}

func compareTimes(b *testing.B, model *minilm.Model, ref reference, tokens int) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	text := prose(tokens)
	if got := embed.Tokens(text) + 2; got != tokens {
		b.Fatalf("the text has %d tokens, not %d", got, tokens)
	}
	var ours, theirs []time.Duration
	for spent := time.Duration(0); spent < time.Second; {
		for range 3 {
			took := cpuTimed(b, func() { mustEmbed(b, model, text) })
			ours, spent = append(ours, took), spent+took
		}
		for range 3 {
			theirs = append(theirs, ask[time.Duration](ref, "time", text))
		}
	}
	b.ReportMetric(median(ours), "perch-ms")
	b.ReportMetric(median(theirs), "onnxruntime-ms")
	b.ReportMetric(median(ours)/median(theirs), "ratio")
}

func BenchmarkFirstEmbed(b *testing.B) {
	var times []time.Duration
	for range 5 {
		times = append(times, timed(func() { mustEmbed(b, realModel(b), prose(16)) }))
	}
	b.ReportMetric(median(times), "ms")
}

func BenchmarkBatchOnAllCores(b *testing.B) {
	model := realModel(b)
	mustEmbed(b, model, "")
	for _, tokens := range []int{30, 200} {
		b.Run(fmt.Sprintf("tokens=%d", tokens), func(b *testing.B) {
			texts := slices.Repeat([]string{prose(tokens)}, 12000/tokens)
			took := timed(func() { mustEmbed(b, model, texts...) })
			b.ReportMetric(float64(len(texts))/took.Seconds(), "texts/s")
		})
	}
}
