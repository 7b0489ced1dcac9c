//go:build !amd64 && !arm64

package dot

func product(code []byte, query []int16) int32 { return productPortable(code, query) }
