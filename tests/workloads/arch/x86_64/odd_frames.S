/* Frames that no compiler makes. Each function calls the one in its first argument. */

.macro	begin name
	.globl	\name
	.type	\name, @function
\name:	.cfi_startproc
.endm

.macro	end name
	.cfi_endproc
	.size	\name, . - \name
.endm

.macro	save register
	push	\register
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset \register, 0
.endm

.macro	return_restoring register
	.cfi_def_cfa %rsp, 16
	pop	\register
	.cfi_def_cfa_offset 8
	.cfi_restore \register
	ret
.endm

#define DEF_CFA_EXPRESSION 0x0f
#define EXPRESSION 0x10
#define BREG_SP 0x77
#define DEREF 0x06
#define MINUS 0x1c
#define PLUS 0x22
#define PLUS_UCONST 0x23
#define XOR 0x27
#define LIT(n) (0x30 + (n))
#define RETURN_ADDRESS 16

	.text

begin	cfa_in_rbx
	save	%rbx
	mov	%rsp, %rbx
	.cfi_def_cfa_register %rbx
	sub	$200, %rsp
	and	$-64, %rsp
	call	*%rdi
	mov	%rbx, %rsp
	return_restoring %rbx
end	cfa_in_rbx

/* As in OpenSSL: the old stack pointer is kept in the realigned frame. */
begin	cfa_on_stack
	mov	%rsp, %rax
	.cfi_def_cfa_register %rax
	sub	$200, %rsp
	and	$-128, %rsp
	mov	%rax, 24(%rsp)
	.cfi_escape DEF_CFA_EXPRESSION, 5, BREG_SP, 24, DEREF, PLUS_UCONST, 8
	call	*%rdi
	mov	24(%rsp), %rsp
	.cfi_def_cfa %rsp, 8
	ret
end	cfa_on_stack

/* CFA = sp + (*sp ^ 5) */
begin	cfa_computed
	sub	$32, %rsp
	.cfi_adjust_cfa_offset 32
	push	$(48 ^ 5)
	.cfi_escape DEF_CFA_EXPRESSION, 8, BREG_SP, 0, BREG_SP, 0, DEREF, LIT(5), XOR, PLUS
	call	*%rdi
	add	$40, %rsp
	.cfi_def_cfa %rsp, 8
	ret
end	cfa_computed

begin	return_in_r12
	save	%r12
	mov	8(%rsp), %r12
	.cfi_register RETURN_ADDRESS, %r12
	movq	$1, 8(%rsp)
	call	*%rdi
	mov	%r12, 8(%rsp)
	.cfi_restore RETURN_ADDRESS
	return_restoring %r12
end	return_in_r12

/* The return address is moved to CFA - 16. */
begin	return_by_expression
	push	(%rsp)
	.cfi_adjust_cfa_offset 8
	.cfi_escape EXPRESSION, RETURN_ADDRESS, 2, LIT(16), MINUS
	movq	$1, 8(%rsp)
	call	*%rdi
	pop	(%rsp)
	.cfi_adjust_cfa_offset -8
	.cfi_restore RETURN_ADDRESS
	ret
end	return_by_expression

/* The call comes after two early exits, whose states nest. */
begin	remembered_state
	save	%rbx
	.cfi_remember_state
	sub	$48, %rsp
	.cfi_adjust_cfa_offset 48
	test	%rdi, %rdi
	jnz	1f
	.cfi_remember_state
	add	$48, %rsp
	return_restoring %rbx
1:	.cfi_restore_state
	add	$48, %rsp
	.cfi_restore_state
	call	*%rdi
	return_restoring %rbx
end	remembered_state

/* The second argument is the upper end of another stack. The CFI leads back to this one. */
begin	on_other_stack
	save	%rbp
	mov	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	mov	%rsi, %rsp
	call	*%rdi
	mov	%rbp, %rsp
	return_restoring %rbp
end	on_other_stack

/* These two make the event themselves, as leaves, with registers that no call would keep. */
begin	leaf_cfa_in_r10
	lea	8(%rsp), %r10
	.cfi_def_cfa %r10, 0
	and	$-256, %rsp
	mov	$121, %eax
	syscall
	lea	-8(%r10), %rsp
	.cfi_def_cfa %rsp, 8
	ret
end	leaf_cfa_in_r10

begin	leaf_return_in_rdx
	pop	%rdx
	.cfi_def_cfa_offset 0
	.cfi_register RETURN_ADDRESS, %rdx
	mov	$121, %eax
	syscall
	jmp	*%rdx
end	leaf_return_in_rdx

	.section .note.GNU-stack, "", @progbits
