#include "daemon/worker/runtimes/jit/frames.h"

#include <dwarf.h>

#include "daemon/worker/cfi/interpreter.h"

#define MAX_SECTION (16 * MIB)
#define ENCODING_BASE 0x70

/* Returns 0 unless the section begins with a CIE. */
static uint64_t measure(const struct memory *memory, uint64_t start)
{
	struct {
		uint32_t length, id;
	} head;
	uint64_t size = 0;

	if (!memory_read(memory, start, &head, sizeof(head)) || head.id)
		return 0;
	while (head.length && size < MAX_SECTION && head.length < MAX_SECTION - size) {
		size += sizeof(head.length) + head.length;
		head.length = memory_number(memory, start + size, sizeof(head.length));
	}
	return size;
}

static bool convert(const struct cfi_rule *rule, uint8_t same, struct jit_value *out)
{
	*out = (struct jit_value){.offset = (int32_t)rule->offset, .base = rule->reg};
	if (rule->how == CFI_SAME) {
		*out = (struct jit_value){.base = same};
		return same < ARCH_REG_PC;
	}
	if (rule->how == CFI_AT_OFFSET) {
		out->base = JIT_BASE_CALLER_SP;
		out->is_loaded = true;
	} else if (rule->how != CFI_IS_REGISTER || rule->reg >= ARCH_REG_PC) {
		return false;
	}
	return out->offset == rule->offset;
}

static bool row_to_rule(const struct cfi_row *row, struct jit_rule *out)
{
	*out = (struct jit_rule){.certainty = JIT_DERIVED};
	return !row->signal_frame && row->cfa.how == CFI_IS_REGISTER &&
	       row->regs[ARCH_REG_SP].how == CFI_SAME &&
	       convert(&row->cfa, ARCH_REG_PC, &out->sp) &&
	       convert(&row->regs[ARCH_REG_PC], ARCH_REG_PC, &out->pc) &&
	       convert(&row->regs[ARCH_REG_FP], ARCH_REG_FP, &out->fp);
}

static bool run_to(struct frame_section *section, const struct fde *fde, uint64_t address,
		   struct jit_description *out)
{
	CLEANUP(interpreter_release) struct interpreter in = {0};

	interpreter_start(&in, section, fde);
	while (interpreter_next(&in) > 0) {
		if (address >= in.end)
			continue;
		out->skips_caller = in.start == fde->start && in.result->cfa.reg == ARCH_REG_FP;
		return address >= in.start && row_to_rule(in.result, &out->rule);
	}
	return false;
}

static bool search(struct frame_section *section, uint64_t text, uint64_t address,
		   struct jit_description *out)
{
	uint64_t offset = 0;

	do {
		struct fde fde;

		if (!fde_parse(section, offset, &fde))
			continue;
		if ((fde.cie->encoding & ENCODING_BASE) == DW_EH_PE_textrel) {
			fde.start += text;
			fde.end += text;
		}
		out->start = fde.start;
		if (fde.start <= address && address < fde.end)
			return run_to(section, &fde, address, out);
	} while ((offset = entry_end(section->data.bytes, offset)) &&
		 !frame_section_over_budget(section));
	return false;
}

bool jit_frames_describe(const struct memory *memory, struct jit_frames frames, uint64_t address,
			 struct jit_description *out)
{
	static struct cfi_file no_file;
	uint64_t size = frames.size ?: measure(memory, frames.at);
	CLEANUP(freep) uint8_t *data = size && size <= MAX_SECTION ? malloc(size) : NULL;
	struct frame_section section = {
		.file = &no_file,
		.data = {{data, size}, frames.address},
		.is_debug = frames.is_debug,
	};

	return data && memory_read(memory, frames.at, data, size) &&
	       search(&section, frames.text, address, out);
}
