/*
 * libbpf shows us the program once it has linked and relocated it. Each call of a helper that is
 * about the current task is then replaced by a few instructions in line. They use only the
 * registers that the call would have lost, and neither a frame nor BPF stack, of which the walker
 * leaves none. The reads have no branch, which would multiply the verifier's work.
 */
#include "daemon/bpf/redirect.h"

#include <bpf/bpf.h>

#include "daemon/bpf/kernel_types.h"

#define MAX_REPLACEMENT 64

#define INSN(code, dst, src, off, imm) ((struct bpf_insn){code, dst, src, (int16_t)(off), imm})
#define ALU(op, dst, src) INSN(BPF_ALU64 | BPF_##op | BPF_X, dst, src, 0, 0)
#define ALU_BY(op, dst, imm) INSN(BPF_ALU64 | BPF_##op | BPF_K, dst, 0, 0, imm)
#define LOAD(size, dst, src, off) INSN(BPF_LDX | BPF_MEM | BPF_##size, dst, src, off, 0)
#define STORE(dst, off, src) INSN(BPF_STX | BPF_MEM | BPF_DW, dst, src, off, 0)
#define CALL(helper) INSN(BPF_JMP | BPF_CALL, 0, 0, 0, helper)
/* Sets r0 to an address in the only value of an array. */
#define ADDRESS(fd, off) \
	INSN(BPF_LD | BPF_IMM | BPF_DW, 0, BPF_PSEUDO_MAP_VALUE, 0, fd), INSN(0, 0, 0, 0, off)

#define STATE(field) offsetof(struct mirror_state, field)
#define RANGE(field) offsetof(struct mirror_range, field)

#define EMIT(out, ...)                                                          \
	({                                                                      \
		const struct bpf_insn code[] = {__VA_ARGS__};                   \
		_Static_assert(ARRAY_SIZE(code) <= MAX_REPLACEMENT, "it fits"); \
		memcpy(out, code, sizeof(code));                                \
		ARRAY_SIZE(code);                                               \
	})

struct redirection {
	int mirror, pointers, globals; /* descriptors of maps */
	int state_offset;	       /* in the globals */
};

/* libbpf's callback gets no argument of ours. */
static _Thread_local const struct tracer_bpf *loading;
static _Thread_local int iterator_type;

/* r1 is the buffer, r2 its size and r3 the address. Of a string, only the start must be readable.
 */
static size_t emit_read(const struct redirection *to, bool is_string, struct bpf_insn *out)
{
	return EMIT(
		out,
		/* Note the read. It counts as wanted only if the count goes up below. */
		ADDRESS(to->globals, to->state_offset), LOAD(DW, 5, 0, STATE(salt)),
		LOAD(DW, 4, 0, STATE(wanted_count)), ALU_BY(AND, 4, MIRROR_WANTED - 1),
		ALU_BY(MUL, 4, sizeof(struct mirror_read)),
		ADDRESS(to->mirror, offsetof(struct mirror, wanted)), ALU(ADD, 0, 4),
		STORE(0, offsetof(struct mirror_read, address), 3),
		STORE(0, offsetof(struct mirror_read, size), 2),

		/* r0 = &ranges[index[mirror_hash(r3)]], and r3 becomes the offset in that range. */
		ALU(MOV, 4, 3), ALU_BY(RSH, 4, MIRROR_PAGE_SHIFT), ALU(MUL, 4, 5),
		ALU_BY(RSH, 4, 64 - MIRROR_INDEX_BITS), ALU_BY(LSH, 4, 1),
		ADDRESS(to->mirror, offsetof(struct mirror, index)), ALU(ADD, 0, 4),
		LOAD(H, 4, 0, 0), ALU_BY(AND, 4, MIRROR_PAGES - 1),
		ALU_BY(MUL, 4, sizeof(struct mirror_range)),
		ADDRESS(to->mirror, offsetof(struct mirror, ranges)), ALU(ADD, 0, 4),
		LOAD(DW, 4, 0, RANGE(start)), ALU(SUB, 3, 4),

		/* r4 is 1 if the range lacks the bytes, and r5 is 0 if they can't be read. */
		LOAD(W, 4, 0, RANGE(tried)), ALU(SUB, 4, 3), ALU(SUB, 4, 2), ALU(OR, 4, 3),
		ALU_BY(RSH, 4, 63), LOAD(W, 5, 0, RANGE(readable)), ALU(SUB, 5, 3),
		is_string ? ALU_BY(SUB, 5, 1) : ALU(SUB, 5, 2), ALU(OR, 5, 3), ALU_BY(ARSH, 5, 63),
		ALU_BY(XOR, 5, -1), INSN(BPF_ST | BPF_MEM | BPF_DW, 0, 0, RANGE(was_read), 1),
		LOAD(DW, 0, 0, RANGE(copy)), ALU(ADD, 3, 0), ALU(AND, 3, 5),

		/* The count stops at the last element. A read of address 0 fails as it should. */
		ADDRESS(to->globals, to->state_offset), LOAD(DW, 5, 0, STATE(wanted_count)),
		ALU(ADD, 5, 4), ALU(MOV, 4, 5), ALU_BY(RSH, 4, MIRROR_WANTED_BITS), ALU(SUB, 5, 4),
		STORE(0, STATE(wanted_count), 5),
		CALL(is_string ? BPF_FUNC_probe_read_kernel_str : BPF_FUNC_probe_read_kernel));
}

/* The pointer is never NULL, but the verifier wants to see what would happen. */
static size_t emit_pointer(const struct redirection *to, int index, struct bpf_insn *out)
{
	return EMIT(out, ADDRESS(to->pointers, 0), LOAD(DW, 0, 0, index * sizeof(uint64_t)),
		    INSN(BPF_JMP | BPF_JNE | BPF_K, 0, 0, 2, 0), ALU_BY(MOV, 0, 0),
		    INSN(BPF_JMP | BPF_EXIT, 0, 0, 0, 0));
}

static size_t emit_number(const struct redirection *to, size_t offset, struct bpf_insn *out)
{
	return EMIT(out, ADDRESS(to->globals, to->state_offset), LOAD(DW, 0, 0, offset));
}

/* The call of bpf_task_pt_regs() whose result fills the pointers has this after it. */
static bool is_marked(const struct bpf_insn *call)
{
	return call[1].code == (BPF_ALU64 | BPF_MOV | BPF_K) && call[1].imm == MIRROR_REAL_CALL;
}

/* Writes what takes an instruction's place, and returns its length. */
static size_t replace(const struct redirection *to, const struct bpf_insn *insn,
		      struct bpf_insn *out)
{
	switch (insn->code == (BPF_JMP | BPF_CALL) && !insn->src_reg ? insn->imm : 0) {
	case BPF_FUNC_probe_read_user:
		return emit_read(to, false, out);
	case BPF_FUNC_probe_read_user_str:
		return emit_read(to, true, out);
	case BPF_FUNC_get_current_task_btf:
		return emit_pointer(to, 0, out);
	case BPF_FUNC_task_pt_regs:
		return is_marked(insn) ? EMIT(out, *insn) : emit_pointer(to, 1, out);
	case BPF_FUNC_get_current_task:
		return emit_number(to, STATE(task), out);
	case BPF_FUNC_get_current_pid_tgid:
		return emit_number(to, STATE(pid_tgid), out);
	case BPF_FUNC_get_current_uid_gid:
		return emit_number(to, STATE(uid_gid), out);
	default:
		return EMIT(out, *insn);
	}
}

/* `moved` has each instruction's new index. Returns false if a jump has become too long. */
static bool mend_target(struct bpf_insn *insn, size_t index, const uint32_t *moved)
{
	uint8_t class = BPF_CLASS(insn->code), op = BPF_OP(insn->code);
	bool is_jump = (class == BPF_JMP || class == BPF_JMP32) && op != BPF_CALL && op != BPF_EXIT;
	bool is_long = (insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_CALL) ||
		       (class == BPF_LD && insn->src_reg == BPF_PSEUDO_FUNC) ||
		       insn->code == (BPF_JMP32 | BPF_JA);
	int64_t distance;

	if (!is_jump && !is_long)
		return true;
	distance = (int64_t)moved[index + 1 + (is_long ? insn->imm : insn->off)] - moved[index] - 1;
	if (is_long)
		insn->imm = (int32_t)distance;
	else
		insn->off = (int16_t)distance;
	return is_long || insn->off == distance;
}

/* Records of functions and of lines both begin with an instruction's index. */
static void mend_records(const void *records, size_t count, size_t size, const uint32_t *moved)
{
	for (size_t i = 0; i < count; i++) {
		uint32_t *index = (uint32_t *)((char *)records + i * size);

		*index = moved[*index];
	}
}

static int redirect(struct bpf_program *program, struct bpf_prog_load_opts *options,
		    long cookie UNUSED)
{
	const struct redirection to = {
		.mirror = bpf_map__fd(loading->maps.mirror),
		.pointers = bpf_map__fd(loading->maps.mirror_pointers),
		.globals = bpf_map__fd(loading->maps.bss),
		.state_offset = offsetof(struct tracer_bpf__bss, mirror_state),
	};
	const struct bpf_insn *old = bpf_program__insns(program);
	size_t count = bpf_program__insn_cnt(program);
	CLEANUP(freep) uint32_t *moved = calloc(count + 1, sizeof(*moved));
	CLEANUP(freep) struct bpf_insn *code = NULL;
	struct bpf_insn unused[MAX_REPLACEMENT];

	for (size_t i = 0; moved && i < count; i++)
		moved[i + 1] = moved[i] + replace(&to, &old[i], unused);
	code = moved ? calloc(moved[count] + 1, sizeof(*code)) : NULL;
	if (!code)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (replace(&to, &old[i], &code[moved[i]]) == 1 &&
		    !mend_target(&code[moved[i]], i, moved))
			return -E2BIG;
	}
	mend_records(options->func_info, options->func_info_cnt, options->func_info_rec_size,
		     moved);
	mend_records(options->line_info, options->line_info_cnt, options->line_info_rec_size,
		     moved);
	options->attach_btf_id = iterator_type;
	options->prog_flags |= BPF_F_SLEEPABLE;
	return bpf_program__set_insns(program, code, moved[count]);
}

int redirect_register(void)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = redirect);
	int r = libbpf_register_prog_handler("iter.s/task", BPF_PROG_TYPE_TRACING, BPF_TRACE_ITER,
					     &options);

	return r < 0 ? r : 0;
}

/* See btf_find_kptr() in Linux's kernel/bpf/btf.c. clang 14 can't put such tags there itself. */
static int tag_pointers(struct btf *btf, const char *tag)
{
	int holder = btf__find_by_name_kind(btf, "mirror_pointers", BTF_KIND_STRUCT);

	for (int i = 0; holder > 0 && i < btf_vlen(btf__type_by_id(btf, holder)); i++) {
		uint32_t plain = btf_members(btf__type_by_id(btf, holder))[i].type;
		int id = btf__add_type_tag(btf, tag, (int)btf__type_by_id(btf, plain)->type);

		id = id < 0 ? id : btf__add_ptr(btf, id);
		if (id < 0)
			return id;
		btf_members(btf__type_by_id(btf, holder))[i].type = id;
	}
	return holder;
}

int redirect_load(struct tracer_bpf *object)
{
	CLEANUP(btf__freep) struct btf *kernel = btf__load_vmlinux_btf();
	int r = kernel ? btf__find_by_name_kind(kernel, "bpf_iter_task", BTF_KIND_FUNC) : -errno;

	if (r < 0)
		return r;
	iterator_type = r;
	loading = object;
	/* Linux 6.4 renamed the tag, and also brought this type. */
	r = btf__find_by_name_kind(kernel, "bpf_iter_num", BTF_KIND_STRUCT);
	r = tag_pointers(bpf_object__btf(object->obj), r < 0 ? "kptr" : "kptr_untrusted");
	if (r < 0)
		return r;
	bpf_program__set_autoload(object->progs.native_task_entry, true);
	bpf_map__set_autocreate(object->maps.mirror, true);
	bpf_map__set_autocreate(object->maps.mirror_pointers, true);
	object->rodata->walks_other_task = true;
	object->rodata->interrupts_uprobes = true;
	return tracer_bpf__load(object);
}
