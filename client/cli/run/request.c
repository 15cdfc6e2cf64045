#include "client/cli/run/request.h"

#include <bpf/bpf.h>
#include <sys/param.h>

#include "client/cli/base/array.h"
#include "proto/bpf_objects.h"

#define MAX_FD_ARRAY 65536

_Static_assert(offsetof(union bpf_attr, core_relo_rec_size) + sizeof(uint32_t) ==
		       offsetof(union load_attr, log_true_size),
	       "the newer fields follow those of Linux 6.1");

bool stack_map_info(int fd, struct bpf_map_info *info)
{
	uint32_t size = sizeof(*info);

	*info = (struct bpf_map_info){0};
	return bpf_obj_get_info_by_fd(fd, info, &size) == 0 &&
	       info->type == BPF_MAP_TYPE_STACK_TRACE && !is_other_than_bpf(fd, "map");
}

int request_read_code(struct load_request *request, const struct call *call)
{
	const union bpf_attr *attr = &request->attr.known;
	struct code *code = &request->program.code;

	request->attr_size = (uint32_t)call->arguments[2];
	if (request->attr_size > sizeof(request->attr) ||
	    call_read(call, &request->attr, call->arguments[1], request->attr_size) < 0 ||
	    !attr->insn_cnt || attr->insn_cnt > MAX_INSTRUCTIONS)
		return -EINVAL;
	memcpy(request->name, attr->prog_name, sizeof(attr->prog_name));
	code->count = attr->insn_cnt;
	code->insns = call_read_array(call, attr->insns, code->count, sizeof(*code->insns));
	return code->insns ? 0 : -EFAULT;
}

const char *request_problem(const struct load_request *request)
{
	const union load_attr *attr = &request->attr;

	if (attr->token_fd)
		return "it is loaded with a BPF token";
	for (size_t i = 0; i < sizeof(attr->newer); i++)
		if (attr->newer[i])
			return "it is signed, or has an attribute that stackctl does not know";
	if (attr->known.core_relo_cnt)
		return "it leaves its CO-RE relocations to the kernel";
	if ((attr->known.func_info_cnt &&
	     attr->known.func_info_rec_size != sizeof(struct bpf_func_info)) ||
	    (attr->known.line_info_cnt &&
	     attr->known.line_info_rec_size != sizeof(struct bpf_line_info)))
		return "its function or line records have an unknown size";
	return NULL;
}

/* Puts our own descriptor in place of the tool's. */
static int borrow(struct load_request *request, const struct relative *caller, int *fd)
{
	struct borrowed borrowed = {.theirs = *fd};

	for (size_t i = 0; i < request->borrowed_count; i++) {
		if (request->borrowed[i].theirs == *fd) {
			*fd = request->borrowed[i].ours;
			return 0;
		}
	}
	if (array_reserve(request->borrowed, request->borrowed_capacity,
			  request->borrowed_count + 1))
		return -ENOMEM;
	borrowed.ours = relative_borrow(caller, *fd);
	if (borrowed.ours < 0)
		return borrowed.ours;
	request->borrowed[request->borrowed_count++] = borrowed;
	*fd = borrowed.ours;
	return 0;
}

static int borrow_element(struct load_request *request, const struct call *call,
			  const struct relative *caller, uint32_t index)
{
	int fd, r;

	if (!request->fd_array || index >= MAX_FD_ARRAY)
		return -EINVAL;
	r = call_read(call, &fd, request->attr.known.fd_array + index * sizeof(fd), sizeof(fd))
		    ?: borrow(request, caller, &fd);
	request->fd_array[index] = r ? -1 : fd;
	return r;
}

static int borrow_for_insn(struct load_request *request, const struct call *call,
			   const struct relative *caller, struct bpf_insn *insn)
{
	bool is_value = insn->src_reg == BPF_PSEUDO_MAP_IDX_VALUE;
	int r;

	if (insn_loads_map(*insn))
		return borrow(request, caller, &insn->imm);
	/* A kernel module's function names the module's BTF. */
	if (insn_is_call(*insn) && insn->src_reg == BPF_PSEUDO_KFUNC_CALL && insn->off > 0)
		return borrow_element(request, call, caller, insn->off);
	if (!insn_is_wide(*insn) || (!is_value && insn->src_reg != BPF_PSEUDO_MAP_IDX))
		return 0;
	r = borrow_element(request, call, caller, insn->imm);
	if (r == 0) {
		insn->imm = request->fd_array[insn->imm];
		insn->src_reg = is_value ? BPF_PSEUDO_MAP_VALUE : BPF_PSEUDO_MAP_FD;
	}
	return r;
}

/* A variable of a kernel module has the module's BTF in its second half. */
static int borrow_for_code(struct load_request *request, const struct call *call,
			   const struct relative *caller)
{
	const struct code *code = &request->program.code;
	int r = 0;

	for (uint32_t at = 0; r == 0 && at < code->count; at += insn_length(code->insns[at])) {
		struct bpf_insn *insn = &code->insns[at];

		if (insn_is_wide(*insn) && insn->src_reg == BPF_PSEUDO_BTF_ID && insn[1].imm)
			r = borrow(request, caller, &insn[1].imm);
		else
			r = borrow_for_insn(request, call, caller, insn);
	}
	for (uint32_t i = 0; r == 0 && i < request->attr.fd_array_count; i++)
		r = borrow_element(request, call, caller, i);
	return r;
}

static int read_records(struct program *program, const union bpf_attr *attr,
			const struct call *call)
{
	if (attr->func_info_cnt > program->code.count || attr->line_info_cnt > program->code.count)
		return -EINVAL;
	program->function_count = attr->func_info_cnt;
	program->line_count = attr->line_info_cnt;
	program->functions = call_read_array(call, attr->func_info, attr->func_info_cnt,
					     sizeof(*program->functions));
	program->lines = call_read_array(call, attr->line_info, attr->line_info_cnt,
					 sizeof(*program->lines));
	return program->functions && program->lines ? 0 : -EFAULT;
}

static struct program_kind kind_of(const union bpf_attr *attr)
{
	/* A program's id is its second word, and a BTF's its fourth. */
	uint32_t target[4] = {0}, size = sizeof(target);

	if (attr->attach_prog_fd)
		bpf_obj_get_info_by_fd((int)attr->attach_prog_fd, target, &size);
	return (struct program_kind){attr->prog_type, attr->expected_attach_type, attr->prog_flags,
				     target[1] ?: target[3], attr->attach_btf_id};
}

int request_read_rest(struct load_request *request, const struct call *call,
		      const struct relative *caller)
{
	union bpf_attr *attr = &request->attr.known;
	int r = call_read_string(call, request->license, attr->license, sizeof(request->license))
			?: read_records(&request->program, attr, call);

	if (r == 0 && attr->fd_array && !(request->fd_array = calloc(MAX_FD_ARRAY, sizeof(int))))
		r = -ENOMEM;
	r = r ?: borrow_for_code(request, call, caller);
	if (r == 0 && (attr->func_info_cnt || attr->line_info_cnt))
		r = borrow(request, caller, (int *)&attr->prog_btf_fd);
	else
		attr->prog_btf_fd = 0;
	if (r == 0 && attr->attach_prog_fd)
		r = borrow(request, caller, (int *)&attr->attach_prog_fd);
	if (r < 0)
		return r;
	attr->license = (uintptr_t)request->license;
	attr->fd_array = (uintptr_t)request->fd_array;
	request->kind = kind_of(attr);
	return 0;
}

void request_free(struct load_request *request)
{
	while (request->borrowed_count)
		close(request->borrowed[--request->borrowed_count].ours);
	free(request->borrowed);
	free(request->fd_array);
	program_free(&request->program);
}
