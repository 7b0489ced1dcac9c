package dot

import "golang.org/x/sys/cpu"

func product(code []byte, query []int16) int32 {
	if !cpu.X86.HasAVX2 {
		return productPortable(code, query)
	}
	return productAVX2(code, query)
}

//go:noescape
func productAVX2(code []byte, query []int16) int32
