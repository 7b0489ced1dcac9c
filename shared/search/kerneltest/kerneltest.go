// Package kerneltest runs a test or a benchmark once with each set of vector
// instructions that the processor has, so that a machine with AVX-512 also
// checks the code that other machines run.
package kerneltest

import (
	"runtime"

	"golang.org/x/sys/cpu"
)

// Runner is a *testing.T or a *testing.B.
type Runner[T any] interface {
	Run(name string, f func(T)) bool
}

// Each runs f as a subtest named after each kernel, widest first. It hides the
// processor's features from the whole process, so the test must not be parallel.
func Each[T Runner[T]](t T, f func(T)) {
	if runtime.GOARCH == "arm64" {
		t.Run("NEON", f)
		return
	}
	features := cpu.X86
	defer func() { cpu.X86 = features }()
	if cpu.X86.HasAVX512F {
		t.Run("AVX-512", f)
		cpu.X86.HasAVX512F = false
	}
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		t.Run("AVX2", f)
		cpu.X86.HasAVX2 = false
	}
	t.Run("portable", f)
}
