//go:build !amd64 && !arm64

package kernel

var mulStep, gelu, softmax, addNorm = mulStepPortable, geluPortable, softmaxPortable, addNormPortable
