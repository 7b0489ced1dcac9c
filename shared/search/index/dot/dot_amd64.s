// The AVX2 form of productPortable.

#include "textflag.h"

// Y0 holds eight sums, and CX counts the dimensions that are left.
TEXT ·productAVX2(SB), NOSPLIT, $0-52
	MOVQ  code_base+0(FP), SI
	MOVQ  code_len+8(FP), CX
	MOVQ  query_base+24(FP), DI
	VPXOR Y0, Y0, Y0
	CMPQ  CX, $32
	JLT   rest

thirtyTwo:
	// A search reads vectors in the order in which they lie in memory.
	PREFETCHT0 2048(SI)
	VPMOVZXBW  (SI), Y1
	VPMOVZXBW  16(SI), Y2
	VPMADDWD   (DI), Y1, Y1
	VPMADDWD   32(DI), Y2, Y2
	VPADDD     Y1, Y2, Y1
	VPADDD     Y1, Y0, Y0
	ADDQ       $32, SI
	ADDQ       $64, DI
	SUBQ       $32, CX
	CMPQ       CX, $32
	JGE        thirtyTwo

rest:
	VEXTRACTI128 $1, Y0, X1
	VPADDD       X1, X0, X0
	TESTQ        CX, CX
	JEQ          total

eight:
	VPMOVZXBW (SI), X1
	VPMADDWD  (DI), X1, X1
	VPADDD    X1, X0, X0
	ADDQ      $8, SI
	ADDQ      $16, DI
	SUBQ      $8, CX
	JNE       eight

total:
	VPHADDD X0, X0, X0
	VPHADDD X0, X0, X0
	VMOVD   X0, AX
	MOVL    AX, ret+48(FP)
	VZEROUPPER
	RET
