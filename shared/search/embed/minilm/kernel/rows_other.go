//go:build !amd64

package kernel

var gelu, softmax, addNorm = geluPortable, softmaxPortable, addNormPortable
