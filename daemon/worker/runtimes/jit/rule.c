/*
 * The code comes first: the snapshot has it as it was, and some JITs' CFI is only good enough to
 * pass an exception on. The CFI serves code that never returns, or only in ways that are unclear.
 */
#include "daemon/worker/runtimes/jit/rule.h"

#include <sys/param.h>

#include "daemon/worker/runtimes/jit/blocks.h"
#include "daemon/worker/runtimes/jit/follow.h"
#include "daemon/worker/runtimes/jit/jitdump.h"
#include "daemon/worker/runtimes/jit/registries.h"

/* A row depends on the code that leads to it. Of much code, its two ends stand for it. */
#define CHECKED_AT_EACH_END (2 * KIB)

/* Whether the described code is the snapshot's, which `copy` has at `offset` from its address. */
static bool add_blocks(struct jit_code *code, const struct memory *copy, uint64_t offset,
		       uint64_t start, uint64_t end, struct jit_blocks *blocks)
{
	for (uint64_t at = start, size; at < end; at += size) {
		struct bytes then = jit_code_at(code, at);
		uint8_t now[JIT_BLOCK_SIZE];

		size = MIN(end - at, JIT_BLOCK_SIZE - at % JIT_BLOCK_SIZE);
		if (!then.size)
			continue;
		if (!memory_read(copy, at + offset, now, size) || memcmp(now, then.data, size) != 0)
			return false;
		jit_blocks_add(blocks, at, size);
	}
	return true;
}

static bool is_known(const struct jit_code_request *request, struct jit_value value)
{
	return request->is_interrupted || value.base == ARCH_REG_SP || value.base == ARCH_REG_FP ||
	       value.base >= ARCH_REG_COUNT;
}

static bool adopt(struct jit_code *code, const struct memory *copy, uint64_t offset,
		  struct jit_description *description)
{
	const struct jit_code_request *request = code->request;
	uint64_t start = description->start, end = request->pc + !!request->is_interrupted;
	uint64_t part = MIN(end - start, CHECKED_AT_EACH_END);
	struct jit_rule *rule = &description->rule;
	struct jit_blocks blocks = {.pc = request->pc};

	return is_known(request, rule->sp) && is_known(request, rule->pc) &&
	       is_known(request, rule->fp) &&
	       add_blocks(code, copy, offset, start, start + part, &blocks) &&
	       add_blocks(code, copy, offset, end - part, end, &blocks) &&
	       jit_blocks_to_runs(&blocks, rule);
}

static bool describe(struct jit_code *code, const struct memory *process, const struct memory *dump,
		     struct jit_description *out)
{
	const struct jit_code_request *request = code->request;
	uint64_t address = request->pc - !request->is_interrupted, offset;
	struct jit_frames frames;

	if (jitdump_find_frames(dump, address, &frames, &offset) &&
	    jit_frames_describe(dump, frames, address, out) && adopt(code, dump, offset, out))
		return true;
	for (size_t i = 0; i < JIT_MAX_FILES && request->files[i]; i++) {
		if (jit_registries_describe(process, request->files[i], address, out))
			return adopt(code, process, 0, out);
	}
	return false;
}

int jit_rule_find(struct jit_code *code, const struct memory *process, const struct memory *dump,
		  struct jit_code_reply *out)
{
	struct jit_description description;
	int r;

	jit_code_extend(code, process);
	r = jit_follow(code, out);
	if (r < 0)
		return r;
	/* CPython's CFI leaves out the function that calls its traces: see its Python/jit_unwind.c.
	 */
	if ((out->rule.certainty != JIT_DERIVED || out->exit) &&
	    describe(code, process, dump, &description) &&
	    (!description.skips_caller || out->rule.certainty == JIT_NO_RULE || out->exit))
		*out = (struct jit_code_reply){.rule = description.rule};
	out->digest = jit_code_digest(code, &out->rule);
	return 0;
}
