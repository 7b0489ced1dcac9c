// The NEON form of mulStepPortable. A row of a tile is four registers.

#include "textflag.h"

#define START(a, b, c, d) VLD1R.P 4(R7), [a.S4]; VMOV a.B16, b.B16; VMOV a.B16, c.B16; VMOV a.B16, d.B16
#define ACCUMULATE(row, w, a, b, c, d) \
	VLD1R.P (row)(R4), [w.S4]; \
	VFMLA   V24.S4, w.S4, a.S4; \
	VFMLA   V25.S4, w.S4, b.S4; \
	VFMLA   V26.S4, w.S4, c.S4; \
	VFMLA   V27.S4, w.S4, d.S4
#define FINISH(a, b, c, d) VST1 [a.S4, b.S4, c.S4, d.S4], (R0); ADD R1, R0

// V0 to V23 hold six rows of sums, and R8 to R13 walk along their weights.
TEXT ·mulStepNEON(SB), NOSPLIT, $0-64
	MOVD out+0(FP), R0
	MOVD outStep+8(FP), R1
	MOVD m+16(FP), R8
	MOVD rowStep+24(FP), R3
	MOVD colStep+32(FP), R4
	MOVD tile+40(FP), R5
	MOVD cols+48(FP), R6
	MOVD bias+56(FP), R7
	LSL  $2, R1
	LSL  $2, R3
	LSL  $2, R4
	ADD  R3, R8, R9
	ADD  R3, R9, R10
	ADD  R3, R10, R11
	ADD  R3, R11, R12
	ADD  R3, R12, R13
	ADD  R3, R13, R14 // the next step's weights
	START(V0, V1, V2, V3)
	START(V4, V5, V6, V7)
	START(V8, V9, V10, V11)
	START(V12, V13, V14, V15)
	START(V16, V17, V18, V19)
	START(V20, V21, V22, V23)

column:
	PRFM   (R14), PLDL2KEEP
	VLD1.P 64(R5), [V24.S4, V25.S4, V26.S4, V27.S4]
	ACCUMULATE(R8, V28, V0, V1, V2, V3)
	ACCUMULATE(R9, V29, V4, V5, V6, V7)
	ACCUMULATE(R10, V30, V8, V9, V10, V11)
	ACCUMULATE(R11, V31, V12, V13, V14, V15)
	ACCUMULATE(R12, V28, V16, V17, V18, V19)
	ACCUMULATE(R13, V29, V20, V21, V22, V23)
	ADD  $24, R14
	SUBS $1, R6
	BNE  column

	FINISH(V0, V1, V2, V3)
	FINISH(V4, V5, V6, V7)
	FINISH(V8, V9, V10, V11)
	FINISH(V12, V13, V14, V15)
	FINISH(V16, V17, V18, V19)
	FINISH(V20, V21, V22, V23)
	RET
