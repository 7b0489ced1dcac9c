//go:build !arm64

package dot

func productPortable(code []byte, query []int16) (sum int32) {
	for len(code) >= Step && len(query) >= Step {
		sum += int32(code[0])*int32(query[0]) + int32(code[1])*int32(query[1]) +
			int32(code[2])*int32(query[2]) + int32(code[3])*int32(query[3]) +
			int32(code[4])*int32(query[4]) + int32(code[5])*int32(query[5]) +
			int32(code[6])*int32(query[6]) + int32(code[7])*int32(query[7])
		code, query = code[Step:], query[Step:]
	}
	return sum
}
