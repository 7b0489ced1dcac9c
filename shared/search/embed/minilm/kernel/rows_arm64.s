// NEON forms of geluPortable, softmaxPortable and addNormPortable. A register
// holds a quarter of a row, and the last two take a tile a quarter at a time.

#include "textflag.h"

// Go's assembler lacks these instructions on four float32s. Their operands are
// the numbers of V registers, in Go's order: FSUB(m, n, d) sets Vd to Vn - Vm.
#define FADD(m, n, d) WORD $(0x4E20D400 | m<<16 | n<<5 | d)
#define FSUB(m, n, d) WORD $(0x4EA0D400 | m<<16 | n<<5 | d)
#define FMUL(m, n, d) WORD $(0x6E20DC00 | m<<16 | n<<5 | d)
#define FDIV(m, n, d) WORD $(0x6E20FC00 | m<<16 | n<<5 | d)
#define FMAX(m, n, d) WORD $(0x4E20F400 | m<<16 | n<<5 | d)
#define FABS(n, d)    WORD $(0x4EA0F800 | n<<5 | d)
#define FSQRT(n, d)   WORD $(0x6EA1F800 | n<<5 | d)
#define FCVTNS(n, d)  WORD $(0x4E21A800 | n<<5 | d)
#define SCVTF(n, d)   WORD $(0x4E21D800 | n<<5 | d)

#define ZERO(v) VEOR v.B16, v.B16, v.B16

// HORNER sets next to sum*x + term.
#define HORNER(term, x, sum, next) VMOV term.B16, next.B16; VFMLA x.S4, sum.S4, next.S4

// LOAD_EXP2_TERMS fills V16 to V22. The last of them is one.
#define LOAD_EXP2_TERMS \
	MOVD    $·exp2Terms(SB), R9;                      \
	VLD4R.P 16(R9), [V16.S4, V17.S4, V18.S4, V19.S4]; \
	VLD3R   (R9), [V20.S4, V21.S4, V22.S4]

// EXP2 sets V4 to 2^V4. It expects the floor in V23, and overwrites V24 to V26.
#define EXP2 \
	FMAX(23, 4, 4);            \
	FCVTNS(4, 24);             \
	SCVTF(24, 25);             \
	FSUB(25, 4, 4);            \
	HORNER(V17, V4, V16, V25); \
	HORNER(V18, V4, V25, V26); \
	HORNER(V19, V4, V26, V25); \
	HORNER(V20, V4, V25, V26); \
	HORNER(V21, V4, V26, V25); \
	HORNER(V22, V4, V25, V26); \
	VSHL $23, V24.S4, V24.S4;  \
	VADD V24.S4, V26.S4, V4.S4

TEXT ·geluNEON(SB), NOSPLIT, $0-20
	MOVD  x+0(FP), R0
	MOVD  rows+8(FP), R1
	MOVWU floor+16(FP), R2
	LSL   $2, R1
	VDUP  R2, V23.S4
	LOAD_EXP2_TERMS
	MOVD    $·tailTerms(SB), R9
	VLD4R.P 16(R9), [V8.S4, V9.S4, V10.S4, V11.S4]
	VLD1R   (R9), [V12.S4]
	MOVD    $·tailScale(SB), R9
	VLD1R   (R9), [V13.S4]
	MOVD    $·tailDecay(SB), R9
	VLD1R   (R9), [V14.S4]
	ZERO(V15)

quarter:
	FMOVQ (R0), F0
	FABS(0, 1)
	HORNER(V22, V1, V13, V2)
	FDIV(2, 22, 2)            // t
	HORNER(V9, V2, V8, V5)
	HORNER(V10, V2, V5, V3)
	HORNER(V11, V2, V3, V5)
	HORNER(V12, V2, V5, V3)
	FMUL(1, 2, 2)
	FMUL(2, 3, 3)             // |x| * t * polynomial(t)
	FMUL(0, 0, 4)
	FMUL(14, 4, 4)
	EXP2
	FMAX(15, 0, 0)
	VFMLS   V4.S4, V3.S4, V0.S4
	FMOVQ.P F0, 16(R0)
	SUBS    $1, R1
	BNE     quarter
	RET

// R0 is where a quarter starts, R1 the number of rows, and R4 the quarters left.
// R2 walks down the quarter, with R3 rows to go.
#define FIRST_ROW MOVD R0, R2; MOVD R1, R3
#define NEXT_ROW(label) ADD $64, R2; SUBS $1, R3; BNE label
#define NEXT_QUARTER(label) ADD $16, R0; SUBS $1, R4; BNE label

// V0 holds the greatest scores, and V1 the sums of the weights.
TEXT ·softmaxNEON(SB), NOSPLIT, $0-24
	MOVD  tile+0(FP), R0
	MOVD  rows+8(FP), R1
	MOVWU log2Scale+16(FP), R2
	MOVWU floor+20(FP), R3
	VDUP  R2, V8.S4
	VDUP  R3, V23.S4
	LOAD_EXP2_TERMS
	MOVD  $4, R4

quarter:
	FMOVQ (R0), F0
	ZERO(V1)
	FIRST_ROW

top:
	FMOVQ (R2), F4
	FMAX(4, 0, 0)
	NEXT_ROW(top)
	FIRST_ROW

weigh:
	FMOVQ (R2), F4
	FSUB(0, 4, 4)
	FMUL(8, 4, 4)
	EXP2
	FMOVQ F4, (R2)
	FADD(4, 1, 1)
	NEXT_ROW(weigh)
	FDIV(1, 22, 1)
	FIRST_ROW

divide:
	FMOVQ (R2), F4
	FMUL(1, 4, 4)
	FMOVQ F4, (R2)
	NEXT_ROW(divide)
	NEXT_QUARTER(quarter)
	RET

// V0 holds the means, and V1 the sums of squares, then the inverse deviations.
TEXT ·addNormNEON(SB), NOSPLIT, $0-44
	MOVD  tile+0(FP), R0
	MOVD  delta+8(FP), R5
	MOVD  rows+32(FP), R1
	MOVWU epsilon+40(FP), R2
	VDUP  R1, V8.S4
	SCVTF(8, 8)
	VDUP  R2, V9.S4
	FMOVS $1.0, F10
	VDUP  V10.S[0], V10.S4
	MOVD  $4, R4

quarter:
	MOVD R5, R6
	MOVD gain+16(FP), R7
	MOVD bias+24(FP), R8
	ZERO(V0)
	ZERO(V1)
	FIRST_ROW

add:
	FMOVQ   (R2), F4
	FMOVQ.P 64(R6), F5
	FADD(5, 4, 4)
	FMOVQ   F4, (R2)
	FADD(4, 0, 0)
	NEXT_ROW(add)
	FDIV(8, 0, 0)
	FIRST_ROW

centre:
	FMOVQ (R2), F4
	FSUB(0, 4, 4)
	FMOVQ F4, (R2)
	VFMLA V4.S4, V4.S4, V1.S4
	NEXT_ROW(centre)
	FDIV(8, 1, 1)
	FADD(9, 1, 1)
	FSQRT(1, 1)
	FDIV(1, 10, 1)
	FIRST_ROW

scale:
	FMOVQ   (R2), F4
	VLD1R.P 4(R7), [V5.S4]
	VLD1R.P 4(R8), [V6.S4]
	FMUL(1, 4, 4)
	VFMLA   V5.S4, V4.S4, V6.S4
	FMOVQ   F6, (R2)
	NEXT_ROW(scale)
	ADD $16, R5
	NEXT_QUARTER(quarter)
	RET
