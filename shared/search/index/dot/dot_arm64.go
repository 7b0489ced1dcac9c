package dot

//go:noescape
func product(code []byte, query []int16) int32
