// AVX2 forms of the functions in portable.go. A row of a tile is two registers.

#include "textflag.h"

#define START(offset, lo, hi) VBROADCASTSS offset(R12), lo; VMOVAPS lo, hi
#define ACCUMULATE(weight, tmp, lo, hi) VBROADCASTSS weight, tmp; VFMADD231PS Y12, tmp, lo; VFMADD231PS Y13, tmp, hi
#define FINISH(lo, hi) VMOVUPS lo, (DI); VMOVUPS hi, 32(DI); ADDQ DX, DI

// Y0 to Y11 hold six rows of sums.
TEXT ·mulStepAVX2(SB), NOSPLIT, $0-64
	MOVQ out+0(FP), DI
	MOVQ outStep+8(FP), DX
	MOVQ m+16(FP), AX
	MOVQ rowStep+24(FP), R8
	MOVQ colStep+32(FP), R11
	MOVQ tile+40(FP), SI
	MOVQ cols+48(FP), CX
	MOVQ bias+56(FP), R12
	SHLQ $2, DX
	SHLQ $2, R8
	SHLQ $2, R11
	LEAQ (R8)(R8*2), R9   // three rows
	LEAQ (R8)(R8*4), R10  // five rows
	LEAQ (AX)(R9*2), BX   // the next step's weights
	SHLQ $6, CX
	ADDQ SI, CX
	START(0, Y0, Y1)
	START(4, Y2, Y3)
	START(8, Y4, Y5)
	START(12, Y6, Y7)
	START(16, Y8, Y9)
	START(20, Y10, Y11)
	PCALIGN $64

column:
	// Six short rows defeat the processor's own prefetching, and a short text
	// spends most of its time waiting for weights.
	PREFETCHT1 (BX)
	VMOVUPS (SI), Y12
	VMOVUPS 32(SI), Y13
	ACCUMULATE((AX), Y14, Y0, Y1)
	ACCUMULATE((AX)(R8*1), Y15, Y2, Y3)
	ACCUMULATE((AX)(R8*2), Y14, Y4, Y5)
	ACCUMULATE((AX)(R9*1), Y15, Y6, Y7)
	ACCUMULATE((AX)(R8*4), Y14, Y8, Y9)
	ACCUMULATE((AX)(R10*1), Y15, Y10, Y11)
	ADDQ $24, BX
	ADDQ R11, AX
	ADDQ $64, SI
	CMPQ SI, CX
	JNE  column

	FINISH(Y0, Y1)
	FINISH(Y2, Y3)
	FINISH(Y4, Y5)
	FINISH(Y6, Y7)
	FINISH(Y8, Y9)
	FINISH(Y10, Y11)
	VZEROUPPER
	RET

// HORNER sets sum to sum*x + term.
#define HORNER(term, x, sum) VBROADCASTSS term, Y15; VFMADD213PS Y15, x, sum

// EXP2 sets x to 2^x. It expects the floor in Y14, and overwrites Y11 to Y13.
#define EXP2(x) \
	VMAXPS       Y14, x, x;              \
	VCVTPS2DQ    x, Y13;                 \
	VCVTDQ2PS    Y13, Y12;               \
	VSUBPS       Y12, x, x;              \
	VBROADCASTSS ·exp2Terms+0(SB), Y11;  \
	HORNER(·exp2Terms+4(SB), x, Y11);    \
	HORNER(·exp2Terms+8(SB), x, Y11);    \
	HORNER(·exp2Terms+12(SB), x, Y11);   \
	HORNER(·exp2Terms+16(SB), x, Y11);   \
	HORNER(·exp2Terms+20(SB), x, Y11);   \
	HORNER(·exp2Terms+24(SB), x, Y11);   \
	VPSLLD       $23, Y13, Y13;          \
	VPADDD       Y13, Y11, x

TEXT ·geluAVX2(SB), NOSPLIT, $0-20
	MOVQ x+0(FP), SI
	MOVQ rows+8(FP), CX
	SHLQ $1, CX
	VBROADCASTSS floor+16(FP), Y14
	VBROADCASTSS ·exp2Terms+24(SB), Y10 // one
	VBROADCASTSS ·tailScale(SB), Y9
	VBROADCASTSS ·tailDecay(SB), Y8
	VPCMPEQD Y7, Y7, Y7
	VPSRLD   $1, Y7, Y7 // every bit but the sign
	VXORPS   Y6, Y6, Y6

half:
	VMOVUPS (SI), Y0
	VANDPS  Y7, Y0, Y1
	VMOVAPS Y10, Y2
	VFMADD231PS Y9, Y1, Y2
	VDIVPS  Y2, Y10, Y2
	VBROADCASTSS ·tailTerms+0(SB), Y3
	HORNER(·tailTerms+4(SB), Y2, Y3)
	HORNER(·tailTerms+8(SB), Y2, Y3)
	HORNER(·tailTerms+12(SB), Y2, Y3)
	HORNER(·tailTerms+16(SB), Y2, Y3)
	VMULPS Y1, Y2, Y2
	VMULPS Y2, Y3, Y3
	VMULPS Y0, Y0, Y4
	VMULPS Y8, Y4, Y4
	EXP2(Y4)
	VMAXPS Y6, Y0, Y0
	VFNMADD231PS Y4, Y3, Y0
	VMOVUPS Y0, (SI)
	ADDQ $32, SI
	DECQ CX
	JNE  half
	VZEROUPPER
	RET

// NEXT_ROW goes back to label until SI reaches CX, then rewinds SI to AX.
#define NEXT_ROW(label) ADDQ $64, SI; CMPQ SI, CX; JNE label; MOVQ AX, SI

#define WEIGH(at, top, sum) VMOVUPS at, Y4; VSUBPS top, Y4, Y4; VMULPS Y10, Y4, Y4; EXP2(Y4); VMOVUPS Y4, at; VADDPS Y4, sum, sum

TEXT ·softmaxAVX2(SB), NOSPLIT, $0-24
	MOVQ tile+0(FP), AX
	MOVQ rows+8(FP), CX
	VBROADCASTSS log2Scale+16(FP), Y10
	VBROADCASTSS floor+20(FP), Y14
	MOVQ AX, SI
	SHLQ $6, CX
	ADDQ AX, CX
	VMOVUPS (SI), Y0
	VMOVUPS 32(SI), Y1
	VXORPS  Y2, Y2, Y2
	VXORPS  Y3, Y3, Y3

top:
	VMAXPS (SI), Y0, Y0
	VMAXPS 32(SI), Y1, Y1
	NEXT_ROW(top)

weigh:
	WEIGH((SI), Y0, Y2)
	WEIGH(32(SI), Y1, Y3)
	NEXT_ROW(weigh)

	VBROADCASTSS ·exp2Terms+24(SB), Y4 // one
	VDIVPS Y2, Y4, Y2
	VDIVPS Y3, Y4, Y3

divide:
	VMULPS  (SI), Y2, Y0
	VMULPS  32(SI), Y3, Y1
	VMOVUPS Y0, (SI)
	VMOVUPS Y1, 32(SI)
	NEXT_ROW(divide)
	VZEROUPPER
	RET

#define ADD_DELTA(offset, sum) VMOVUPS offset(SI), Y4; VADDPS offset(DI), Y4, Y4; VMOVUPS Y4, offset(SI); VADDPS Y4, sum, sum
#define CENTRE(at, mean, squares) VMOVUPS at, Y4; VSUBPS mean, Y4, Y4; VMOVUPS Y4, at; VFMADD231PS Y4, Y4, squares
#define INVERSE_DEVIATION(squares) VDIVPS Y8, squares, squares; VADDPS Y9, squares, squares; VSQRTPS squares, squares; VDIVPS squares, Y10, squares
#define SCALE(at, scale) VMULPS at, scale, Y4; VFMADD213PS Y6, Y5, Y4; VMOVUPS Y4, at

TEXT ·addNormAVX2(SB), NOSPLIT, $0-44
	MOVQ tile+0(FP), AX
	MOVQ delta+8(FP), DI
	MOVQ gain+16(FP), R8
	MOVQ bias+24(FP), R9
	MOVQ rows+32(FP), CX
	VMOVQ CX, X8
	VPBROADCASTD X8, Y8
	VCVTDQ2PS Y8, Y8
	VBROADCASTSS epsilon+40(FP), Y9
	VBROADCASTSS ·exp2Terms+24(SB), Y10 // one
	MOVQ AX, SI
	SHLQ $6, CX
	ADDQ AX, CX
	VXORPS Y0, Y0, Y0
	VXORPS Y1, Y1, Y1
	VXORPS Y2, Y2, Y2
	VXORPS Y3, Y3, Y3

add:
	ADD_DELTA(0, Y0)
	ADD_DELTA(32, Y1)
	ADDQ $64, DI
	NEXT_ROW(add)
	VDIVPS Y8, Y0, Y0
	VDIVPS Y8, Y1, Y1

centre:
	CENTRE((SI), Y0, Y2)
	CENTRE(32(SI), Y1, Y3)
	NEXT_ROW(centre)
	INVERSE_DEVIATION(Y2)
	INVERSE_DEVIATION(Y3)

scale:
	VBROADCASTSS (R8), Y5
	VBROADCASTSS (R9), Y6
	SCALE((SI), Y2)
	SCALE(32(SI), Y3)
	ADDQ $4, R8
	ADDQ $4, R9
	NEXT_ROW(scale)
	VZEROUPPER
	RET
