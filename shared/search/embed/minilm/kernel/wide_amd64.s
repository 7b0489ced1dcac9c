// The AVX-512 form of mulStep, for four tiles at once. A row of a tile is one register.

#include "textflag.h"

#define START(offset, a, b, c, d) VBROADCASTSS offset(R12), a; VMOVAPS a, b; VMOVAPS a, c; VMOVAPS a, d

#define ACCUMULATE(weight, tmp, a, b, c, d) \
	VBROADCASTSS weight, tmp; \
	VFMADD231PS  Z24, tmp, a; \
	VFMADD231PS  Z25, tmp, b; \
	VFMADD231PS  Z26, tmp, c; \
	VFMADD231PS  Z27, tmp, d

#define FINISH(a, b, c, d) VMOVUPS a, (DI); VMOVUPS b, (DI)(R8*1); VMOVUPS c, (DI)(R8*2); VMOVUPS d, (DI)(R9*1); ADDQ DX, DI

// Z0 to Z23 hold six rows of sums for each tile.
TEXT ·mulWideAVX512(SB), NOSPLIT, $0-72
	MOVQ m+24(FP), AX
	MOVQ rowStep+32(FP), R8
	MOVQ colStep+40(FP), R11
	MOVQ tiles+48(FP), SI
	MOVQ cols+56(FP), DX
	MOVQ bias+64(FP), R12
	SHLQ $2, R8
	SHLQ $2, R11
	SHLQ $6, DX          // one tile
	LEAQ (DX)(DX*2), DI  // three tiles
	LEAQ (R8)(R8*2), R9  // three rows
	LEAQ (R8)(R8*4), R10 // five rows
	LEAQ (AX)(R9*2), BX  // the next step's weights
	LEAQ (SI)(DX*1), CX
	START(0, Z0, Z1, Z2, Z3)
	START(4, Z4, Z5, Z6, Z7)
	START(8, Z8, Z9, Z10, Z11)
	START(12, Z12, Z13, Z14, Z15)
	START(16, Z16, Z17, Z18, Z19)
	START(20, Z20, Z21, Z22, Z23)
	PCALIGN $64

column:
	PREFETCHT1 (BX)
	VMOVUPS (SI), Z24
	VMOVUPS (SI)(DX*1), Z25
	VMOVUPS (SI)(DX*2), Z26
	VMOVUPS (SI)(DI*1), Z27
	ACCUMULATE((AX), Z28, Z0, Z1, Z2, Z3)
	ACCUMULATE((AX)(R8*1), Z29, Z4, Z5, Z6, Z7)
	ACCUMULATE((AX)(R8*2), Z28, Z8, Z9, Z10, Z11)
	ACCUMULATE((AX)(R9*1), Z29, Z12, Z13, Z14, Z15)
	ACCUMULATE((AX)(R8*4), Z28, Z16, Z17, Z18, Z19)
	ACCUMULATE((AX)(R10*1), Z29, Z20, Z21, Z22, Z23)
	ADDQ $24, BX
	ADDQ R11, AX
	ADDQ $64, SI
	CMPQ SI, CX
	JNE  column

	MOVQ out+0(FP), DI
	MOVQ outStep+8(FP), DX
	MOVQ tileStep+16(FP), R8
	SHLQ $2, DX
	SHLQ $2, R8
	LEAQ (R8)(R8*2), R9
	FINISH(Z0, Z1, Z2, Z3)
	FINISH(Z4, Z5, Z6, Z7)
	FINISH(Z8, Z9, Z10, Z11)
	FINISH(Z12, Z13, Z14, Z15)
	FINISH(Z16, Z17, Z18, Z19)
	FINISH(Z20, Z21, Z22, Z23)
	VZEROUPPER
	RET
