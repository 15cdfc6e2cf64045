/* Finds offsets and unwind rules in the code of Go's src/runtime/asm_amd64.s. */
#include <sys/param.h>

#include "daemon/base/cursor.h"
#include "daemon/worker/runtimes/go/arch.h"

#define WORD 8

/* The return address and the saved frame pointer. */
#define FRAME_RECORD (2 * WORD)

/* The registers that a function called from C saves, with rbp at the top. */
#define SAVED_FOR_C (6 * WORD)

#define MODRM_WITHOUT_REGISTER 0xc7
#define MODRM_SIB 0x04
#define MODRM_RIP 0x05

/* The length of both instructions that load the offset of g into a register. */
#define OFFSET_LOAD_SIZE 7

const uint32_t go_arch_absolute = R_X86_64_64;
const bool go_arch_has_link = false;
const char go_arch_tls_function[] = "runtime.systemstack";

/* The offset after the first `pattern`, or 0. */
static size_t after(struct bytes code, const char *pattern)
{
	const uint8_t *found = memmem(code.data, code.size, pattern, strlen(pattern));

	return found ? (size_t)(found - code.data) + strlen(pattern) : 0;
}

static int64_t operand_at(struct bytes code, size_t offset)
{
	return (int32_t)bytes_number(code, offset, sizeof(int32_t));
}

/*
 *	mov %fs:OFFSET, %reg				at a fixed address
 *	mov $OFFSET, %reg; mov %fs:(%reg), %reg		in a PIE
 *	mov SLOT(%rip), %reg; mov %fs:(%reg), %reg	in a library
 */
bool go_arch_find_tls(struct bytes code, uint64_t address, struct go_info *info)
{
	size_t modrm = after(code, "\x64\x48\x8b"), start = modrm - 3;
	const uint8_t *load;

	if (!modrm || modrm >= code.size)
		return false;
	if ((code.data[modrm] & MODRM_WITHOUT_REGISTER) == MODRM_SIB) {
		info->tls_offset = operand_at(code, modrm + 2);
		return true;
	}
	if (start < OFFSET_LOAD_SIZE)
		return false;
	load = code.data + start - OFFSET_LOAD_SIZE;
	if (load[1] == 0xc7)
		info->tls_offset = operand_at(code, start - sizeof(int32_t));
	else if (load[1] == 0x8b && (load[2] & MODRM_WITHOUT_REGISTER) == MODRM_RIP)
		info->tls_offset_slot = address + start + operand_at(code, start - sizeof(int32_t));
	return info->tls_offset || info->tls_offset_slot;
}

/* and $-16, %rsp; mov %rdi, SLOT(%rsp) */
bool go_arch_find_call_c_slot(struct bytes code, struct go_info *info)
{
	size_t slot = after(code, "\x48\x83\xe4\xf0\x48\x89\x7c\x24");

	info->call_c_slot = slot && slot < code.size ? code.data[slot] : 0;
	return info->call_c_slot;
}

uint64_t go_arch_leaving_size(const struct go_binary *binary __attribute__((unused)),
			      const struct go_function *function __attribute__((unused)))
{
	return 0;
}

static bool is_called_from_c(const struct go_function *function)
{
	return go_is_assembly(function, "crosscall2") ||
	       go_is_assembly(function, "runtime.sigtramp") ||
	       go_is_assembly(function, "runtime.sigprofNonGoWrapper");
}

/* Go's frames are found by sp alone, so rbp is restored only for C. */
static struct unwind_rule by_sp(int32_t frame_size, bool from_c)
{
	/* Around vfork the return address is popped, since the child would overwrite it. */
	if (frame_size == -WORD)
		return (struct unwind_rule){.kind = RULE_RA_REG, .arg = X86_R12};
	if (frame_size < 0 || frame_size > INT32_MAX - WORD)
		return (struct unwind_rule){.kind = RULE_NONE};
	return (struct unwind_rule){
		.kind = RULE_SP,
		.cfa_offset = frame_size + WORD,
		.fp_offset =
			from_c && frame_size >= SAVED_FOR_C ? -FRAME_RECORD : RULE_FP_UNCHANGED,
		.arg = RULE_ARG_FINAL,
	};
}

/*
 * Narrows the offsets from `*start` to `*end`, over which a function has a frame, to those at which
 * the frame pointer points to it. Returns false if there are none.
 */
static bool narrow_to_frame_pointer(struct bytes code, uint64_t *start, uint64_t *end)
{
	static const char add_to_sp[] = "\x48\x83\xc4";
	const size_t add_size = strlen(add_to_sp) + 1;
	size_t moved = after(code, "\x48\x89\xe5");	 /* mov %rsp, %rbp */
	size_t loaded = after(code, "\x48\x8d\x6c\x24"); /* lea N(%rsp), %rbp */
	size_t set = loaded && (!moved || loaded < moved) ? loaded + 1 : moved;

	if (!set || *end > code.size)
		return false;
	*start = MAX(*start, set);
	/* Up to Go 1.20 an epilogue restores rbp before it gives up the frame. */
	if (*end >= add_size && !memcmp(code.data + *end - add_size, add_to_sp, add_size - 1))
		*end -= add_size;
	return *start < *end;
}

/* Functions that call the vDSO or C realign or switch the stack, but keep the frame pointer. */
static int add_by_frame_pointer(const struct go_pc_range *range, struct cfi_overlay *out)
{
	static const struct unwind_rule rule = {.kind = RULE_FP,
						.cfa_offset = FRAME_RECORD,
						.fp_offset = -FRAME_RECORD,
						.arg = RULE_ARG_FINAL};
	uint64_t entry = range->function->start;
	uint64_t start = range->start - entry, end = range->end - entry;
	uint8_t buffer[GO_ARCH_MAX_CODE];
	struct bytes code = go_read_code(range->binary, range->function, buffer);

	if (!narrow_to_frame_pointer(code, &start, &end))
		return 0;
	return cfi_overlay_add(out, range->start, entry + start, by_sp(range->size, false))
		       ?: cfi_overlay_add(out, entry + start, entry + end, rule);
}

int go_arch_add_rows(const struct go_pc_range *range, struct cfi_overlay *out)
{
	int r = range->moves_sp && range->size > 0 ? add_by_frame_pointer(range, out) : 0;

	return r
		       ?: cfi_overlay_add(out, range->start, range->end,
					  by_sp(range->size, is_called_from_c(range->function)));
}
