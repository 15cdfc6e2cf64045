/* The frames of x86_64/odd_frames.S, under their names there: rbx is x19 here, and so on. */

.macro	begin name
	.globl	\name
	.type	\name, %function
\name:	.cfi_startproc
.endm

.macro	end name
	.cfi_endproc
	.size	\name, . - \name
.endm

/* With the link register, and with no frame record. */
.macro	save register
	stp	\register, x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset \register, -16
	.cfi_offset x30, -8
.endm

.macro	return_restoring register
	.cfi_def_cfa sp, 16
	ldp	\register, x30, [sp], 16
	.cfi_def_cfa_offset 0
	.cfi_restore \register
	.cfi_restore x30
	ret
.endm

#define DEF_CFA_EXPRESSION 0x0f
#define EXPRESSION 0x10
#define BREG_SP 0x8f
#define DEREF 0x06
#define MINUS 0x1c
#define PLUS 0x22
#define PLUS_UCONST 0x23
#define XOR 0x27
#define LIT(n) (0x30 + (n))
#define RETURN_ADDRESS 30
#define GETPGID 155

	.text

begin	cfa_in_rbx
	save	x19
	mov	x19, sp
	.cfi_def_cfa_register x19
	sub	x9, sp, 200
	and	sp, x9, -64
	blr	x0
	mov	sp, x19
	return_restoring x19
end	cfa_in_rbx

begin	cfa_on_stack
	save	x19
	mov	x10, sp
	.cfi_def_cfa_register x10
	sub	x9, sp, 200
	and	sp, x9, -128
	str	x10, [sp, 24]
	.cfi_escape DEF_CFA_EXPRESSION, 5, BREG_SP, 24, DEREF, PLUS_UCONST, 16
	blr	x0
	ldr	x10, [sp, 24]
	mov	sp, x10
	return_restoring x19
end	cfa_on_stack

/* CFA = sp + (*sp ^ 5) */
begin	cfa_computed
	save	x19
	mov	x9, 48 ^ 5
	str	x9, [sp, -32]!
	.cfi_escape DEF_CFA_EXPRESSION, 8, BREG_SP, 0, BREG_SP, 0, DEREF, LIT(5), XOR, PLUS
	blr	x0
	add	sp, sp, 32
	return_restoring x19
end	cfa_computed

begin	return_in_r12
	str	x20, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x20, -16
	mov	x20, x30
	.cfi_register x30, x20
	blr	x0
	mov	x30, x20
	.cfi_restore x30
	ldr	x20, [sp], 16
	.cfi_def_cfa_offset 0
	.cfi_restore x20
	ret
end	return_in_r12

begin	return_by_expression
	str	x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_escape EXPRESSION, RETURN_ADDRESS, 2, LIT(16), MINUS
	blr	x0
	ldr	x30, [sp], 16
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	ret
end	return_by_expression

begin	remembered_state
	save	x19
	.cfi_remember_state
	sub	sp, sp, 48
	.cfi_def_cfa_offset 64
	cbnz	x0, 1f
	.cfi_remember_state
	add	sp, sp, 48
	return_restoring x19
1:	.cfi_restore_state
	add	sp, sp, 48
	.cfi_restore_state
	blr	x0
	return_restoring x19
end	remembered_state

begin	on_other_stack
	save	x29
	mov	x29, sp
	.cfi_def_cfa_register x29
	mov	sp, x1
	blr	x0
	mov	sp, x29
	return_restoring x29
end	on_other_stack

begin	leaf_cfa_in_r10
	mov	x10, sp
	.cfi_def_cfa x10, 0
	and	sp, x10, -256
	mov	x8, GETPGID
	svc	0
	mov	sp, x10
	.cfi_def_cfa sp, 0
	ret
end	leaf_cfa_in_r10

begin	leaf_return_in_rdx
	mov	x2, x30
	.cfi_register x30, x2
	mov	x30, 1
	mov	x8, GETPGID
	svc	0
	ret	x2
end	leaf_return_in_rdx

	.section .note.GNU-stack, "", %progbits
