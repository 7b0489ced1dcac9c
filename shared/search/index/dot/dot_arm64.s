// The NEON form of productPortable.

#include "textflag.h"

// Go's assembler lacks these two. They add to Vd the products of the lower, or
// the upper, four 16-bit numbers of Vn and Vm.
#define SMLAL(m, n, d)  WORD $(0x0E608000 | m<<16 | n<<5 | d)
#define SMLAL2(m, n, d) WORD $(0x4E608000 | m<<16 | n<<5 | d)

// V0 and V1 hold eight sums, and R1 counts the dimensions that are left.
TEXT ·product(SB), NOSPLIT, $0-52
	MOVD code_base+0(FP), R0
	MOVD code_len+8(FP), R1
	MOVD query_base+24(FP), R2
	VEOR V0.B16, V0.B16, V0.B16
	VEOR V1.B16, V1.B16, V1.B16
	CBZ  R1, total

eight:
	VLD1.P 8(R0), [V2.B8]
	VLD1.P 16(R2), [V3.H8]
	VUXTL  V2.B8, V2.H8
	SMLAL(3, 2, 0)
	SMLAL2(3, 2, 1)
	SUBS   $8, R1
	BNE    eight

total:
	VADD  V1.S4, V0.S4, V0.S4
	VADDV V0.S4, V0
	FMOVS F0, ret+48(FP)
	RET
