/*
 * The rule for a pc in a managed function, for both BPF and the host. Small functions have no frame
 * pointer, and an exception handler has that of its method, so the chain of those skips frames. The
 * unwind codes follow src/coreclr/inc/win64unwind.h in dotnet/runtime.
 *
 * The runtime describes prologues by the unwind codes of Windows. In an image these are mostly in
 * pages that nothing has touched, which BPF can't read. The prologue itself has just run, and the
 * compiler makes it of only a few instructions, so it serves instead.
 */
#pragma once

#include "bpf/abi/walk_state.h"

#define DOTNET_CODE_SIZE 128

/* In the UNWIND_INFO that comes before the codes. */
#define DOTNET_UNWIND_HEADER 4
#define DOTNET_UNWIND_COUNT 2
#define DOTNET_UNWIND_FRAME 3

enum {
	UNWIND_PUSH,
	UNWIND_ALLOCATE_LARGE,
	UNWIND_ALLOCATE_SMALL,
	UNWIND_SET_FRAME,
	UNWIND_SAVE,
	UNWIND_SAVE_FAR,
	UNWIND_SET_FRAME_LARGE = 11,
};

/* As instructions and unwind codes number it. */
#define DOTNET_RBP 5

struct dotnet_decoder {
	__u8 bytes[DOTNET_CODE_SIZE + sizeof(__u64)];
	__u32 offset; /* of the pc in its function */
	__u32 at;     /* in `bytes` */
	__s32 size;   /* from sp, or else from fp, up to the return address */
	__s32 fp_at;  /* from the return address to the saved fp, or 0 */
	__s32 probed; /* the size of a frame whose pages are being touched */
	__u16 from_fp, saves_fp;
};

WALK_INLINE void dotnet_begin_decoding(struct dotnet_decoder *decoder, __u32 offset)
{
	decoder->offset = offset;
	decoder->at = 0;
	decoder->size = decoder->fp_at = decoder->probed = 0;
	decoder->from_fp = decoder->saves_fp = false;
}

WALK_INLINE __u64 dotnet_next_bytes(const struct dotnet_decoder *decoder)
{
	const __u8 *at = &decoder->bytes[wrap(decoder->at, DOTNET_CODE_SIZE)];
	struct __attribute__((packed, may_alias)) unaligned {
		__u64 word;
	};

	return ((const struct unaligned *)at)->word;
}

WALK_INLINE struct unwind_rule dotnet_decoded_rule(const struct dotnet_decoder *decoder)
{
	return (struct unwind_rule){
		.kind = decoder->from_fp ? RULE_FP : RULE_SP,
		.cfa_offset = (__s32)((__u32)decoder->size - ARCH_RA_OFFSET),
		.fp_offset = (__s16)(decoder->saves_fp ? (__u32)decoder->fp_at + ARCH_RA_OFFSET
						       : RULE_FP_UNCHANGED)};
}

/* Codes are listed from the prologue's end to its start. Returns whether it knew this one. */
GLOBAL_SUBPROG int dotnet_undo_code(struct dotnet_decoder *decoder)
{
	__u32 operation, info, operand, slots = 1, size, saved_at = 0;
	bool saves = false, sets_frame = false;
	__u64 code;

	if (!decoder)
		return false;
	code = dotnet_next_bytes(decoder);
	operation = code >> 8 & 15;
	info = code >> 12 & 15;
	operand = code >> 16;
	size = decoder->size;
	if (operation == UNWIND_PUSH) {
		saves = true, saved_at = size;
		size += 8;
	} else if (operation == UNWIND_ALLOCATE_LARGE) {
		slots = info ? 3 : 2;
		size += info ? operand : (operand & 0xffff) * 8;
	} else if (operation == UNWIND_ALLOCATE_SMALL) {
		size += info * 8 + 8;
	} else if (operation == UNWIND_SET_FRAME) {
		sets_frame = true, size = -16U * (decoder->bytes[DOTNET_UNWIND_FRAME] >> 4);
	} else if (operation == UNWIND_SET_FRAME_LARGE) {
		slots = 3, sets_frame = true, size = -16U * operand;
	} else if (operation == UNWIND_SAVE) {
		slots = 2, saves = true, saved_at = (operand & 0xffff) * 8;
	} else if (operation == UNWIND_SAVE_FAR) {
		slots = 3, saves = true, saved_at = operand;
	} else {
		return false;
	}
	decoder->at += 2 * slots;
	if ((code & 0xff) > decoder->offset)
		return true;
	decoder->fp_at = (__s32)((saves && info == DOTNET_RBP
					  ? saved_at
					  : (__u32)decoder->fp_at + (__u32)decoder->size) -
				 size);
	decoder->saves_fp |= saves && info == DOTNET_RBP;
	decoder->from_fp |= sets_frame;
	decoder->size = (__s32)size;
	return true;
}

WALK_INLINE __u32 dotnet_unwind_info_size(const struct dotnet_decoder *decoder)
{
	return DOTNET_UNWIND_HEADER + 2U * decoder->bytes[DOTNET_UNWIND_COUNT];
}

/* `bytes` has the function's UNWIND_INFO. Returns whether that was understood. */
static __always_inline bool dotnet_decode_unwind_info(struct dotnet_decoder *decoder)
{
	const int max_codes = 24;

	if ((decoder->bytes[0] & 7) != 1)
		return false;
	decoder->at = DOTNET_UNWIND_HEADER;
	for (int i = 0; i < max_codes; i++) {
		if (decoder->at >= dotnet_unwind_info_size(decoder))
			return true;
		if (!dotnet_undo_code(decoder))
			break;
	}
	return false;
}

/* Returns whether the next instruction belongs to a prologue and has run, and more may follow. */
GLOBAL_SUBPROG int dotnet_redo_instruction(struct dotnet_decoder *decoder)
{
	__u32 length, grows = 0, first_three;
	__u64 code;

	if (!decoder || decoder->at >= decoder->offset)
		return false;
	code = dotnet_next_bytes(decoder);
	first_three = code & 0xffffff;
	if ((code & 0xf8) == 0x50) { /* push */
		length = 1, grows = 8;
		if ((code & 7) == DOTNET_RBP && !decoder->size)
			decoder->saves_fp = true, decoder->fp_at = -8;
	} else if ((code & 0xf8ff) == 0x5041) { /* push of %r8 and up */
		length = 2, grows = 8;
	} else if (first_three == 0xec8348) { /* sub $n, %rsp */
		length = 4, grows = code >> 24 & 0xff;
	} else if (first_three == 0xec8148) {
		length = 7, grows = code >> 24;
	} else if ((__u32)code == 0x249c8d4c) { /* lea -n(%rsp), %r11 */
		length = 8, decoder->probed = (__s32)(0 - (code >> 32));
	} else if (decoder->probed && (code & 0xff) == 0xe8) { /* the call that touches the pages */
		length = 5;
	} else if (decoder->probed && (code & 0xffff) == 0x15ff) {
		length = 6;
	} else if (decoder->probed && first_three == 0xe38b49) { /* mov %r11, %rsp */
		length = 3, grows = decoder->probed;
	} else if (first_three == 0x77f8c5) { /* vzeroupper */
		length = 3;
	} else {
		/* mov %rsp, %rbp, or lea n(%rsp), %rbp: either leaves fp at the saved one. */
		if (decoder->saves_fp &&
		    (first_three == 0xec8b48 || ((__u32)code & ~0xc00000U) == 0x242c8d48))
			decoder->from_fp = true, decoder->size = 8;
		return false;
	}
	decoder->at += length;
	decoder->size = (__s32)((__u32)decoder->size + grows);
	return true;
}

/* `bytes` has the start of the function's code. */
WALK_INLINE void dotnet_decode_prologue(struct dotnet_decoder *decoder)
{
	const int max_instructions = 14;

	for (int i = 0; i < max_instructions && dotnet_redo_instruction(decoder); i++)
		continue;
}

/*
 * Whether the prologue is that of on-stack replacement (OSR) code. Its frame includes that of the
 * code which it replaced, and only the unwind info gives that size. It starts with mov (%rbp),
 * %rax.
 */
WALK_INLINE bool dotnet_is_osr_prologue(const struct dotnet_decoder *decoder)
{
	return (__u32)dotnet_next_bytes(decoder) == 0x00458b48 && !decoder->at;
}

/* Returns whether the next instruction is a pop. */
GLOBAL_SUBPROG int dotnet_redo_pop(struct dotnet_decoder *decoder)
{
	__u64 code;

	if (!decoder)
		return false;
	code = dotnet_next_bytes(decoder);
	if ((code & 0xf8ff) == 0x5841)
		decoder->at++;
	else if ((code & 0xf8) != 0x58)
		return false;
	else if ((code & 7) == DOTNET_RBP) /* always the last */
		decoder->saves_fp = true, decoder->fp_at = -8;
	decoder->at++;
	decoder->size += 8;
	return true;
}

/*
 * `bytes` has the code at an interrupted pc. Returns whether all that is left of the function are
 * pops and then a return or a tail call. Nothing but an epilogue pops.
 */
WALK_INLINE bool dotnet_decode_epilogue(struct dotnet_decoder *decoder, __u32 function_size)
{
	const int max_pops = 8;
	__u32 target;
	__u64 code;

	for (int i = 0; i < max_pops && dotnet_redo_pop(decoder); i++)
		continue;
	code = dotnet_next_bytes(decoder);
	target = decoder->offset + 5 + (__u32)(code >> 8);
	/* A jump through a register has a REX.W prefix if it is a tail call, and not a switch. */
	return decoder->at || (code & 0xff) == 0xc3 || (code & 0xffff) == 0x25ff ||
	       (code & 0x38fff8) == 0x20ff48 ||
	       ((code & 0xff) == 0xe9 && (!target || target >= function_size));
}

/* Stubs have no description. They make no call, and push at most this many words. */
#define DOTNET_STUB_PUSHES 2

/* Whether these bytes, the eight before an address, may end with a call. */
WALK_INLINE bool dotnet_ends_with_call(__u64 code)
{
	const __u64 indirect = 0x10ff, mask = 0x38ff;

	return (code >> 24 & 0xff) == 0xe8 || (code >> 48 & mask) == indirect ||
	       (code >> 40 & mask) == indirect || (code >> 32 & mask) == indirect ||
	       (code >> 16 & mask) == indirect || (code >> 8 & mask) == indirect;
}
