// Package dot is the inner loop of vector search: the dot product of a stored
// vector's bytes with a query. What the numbers stand for belongs to segment.
package dot

// Step is the fewest dimensions that the assembly reads at once.
const Step = 8

// Product returns the sum of code[i] * query[i], modulo 2^32. Every processor
// gives the same result. The slices must have one length, a multiple of Step.
func Product(code []byte, query []int16) int32 {
	if len(code) != len(query) || len(code)%Step != 0 {
		panic("dot: the lengths differ, or are not a multiple of Step") // assembly checks no bounds
	}
	return product(code, query)
}
