#include "client/cli/run/load.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <ctype.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "client/cli/base/message.h"
#include "client/cli/run/privileges.h"
#include "client/cli/run/probed.h"
#include "client/preload/requests.h"
#include "proto/bpf_objects.h"

#define MAX_STACK_MAPS 64 /* the kernel's MAX_USED_MAPS */
#define LOG_STATISTICS 4  /* and errors, but no instructions */
#define LOG_SIZE (64 * KIB)
#define MAX_LOG_SIZE (256 * MIB)

/* From check_max_stack_depth_subprog(), in the kernel's verifier. */
#define FRAME_TOO_LARGE "tail_calls are not allowed when call stack"

struct load {
	const struct call *call;
	uint64_t capabilities;
	struct load_request request;
	struct analysis analysis;
	struct stack_map maps[MAX_STACK_MAPS];
	struct rewrite_plan plan;
	struct btf *btf;
	char *log;
	char problem[256];
};

static void load_free(struct load *load)
{
	request_free(&load->request);
	analysis_free(&load->analysis);
	btf__free(load->btf);
	free(load->log);
}

static PRINTF(2) int refuse(struct load *load, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(load->problem, sizeof(load->problem), format, arguments);
	va_end(arguments);
	return -ENOTSUP;
}

/* Returns a descriptor. `log_level` 0 stands for our own log. */
static int load_program(struct load *load, const struct program *program, int btf_fd,
			uint32_t log_level)
{
	union load_attr attr = load->request.attr;
	int fd;

	attr.known.insns = (uintptr_t)program->code.insns;
	attr.known.insn_cnt = program->code.count;
	attr.known.prog_btf_fd = btf_fd;
	attr.known.func_info = (uintptr_t)program->functions;
	attr.known.func_info_cnt = program->function_count;
	attr.known.func_info_rec_size = sizeof(*program->functions);
	attr.known.line_info = (uintptr_t)program->lines;
	attr.known.line_info_cnt = program->line_count;
	attr.known.line_info_rec_size = sizeof(*program->lines);
	attr.known.log_level = log_level ?: LOG_STATISTICS;
	attr.known.log_size = log_level ? MIN(attr.known.log_size, MAX_LOG_SIZE) : LOG_SIZE;
	attr.known.log_buf = (uintptr_t)load->log;
	*load->log = '\0';

	fd = capabilities_limit(load->capabilities);
	if (fd == 0)
		fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));
	fd = fd < 0 ? -errno : fd;
	capabilities_limit(UINT64_MAX);
	return fd;
}

static int plan_sites(struct load *load)
{
	uint64_t named = load->call->arguments[MARK_ARGUMENT] == MARK_NAMED ? CALL_SITE_NAMED : 0;
	struct rewrite_plan *plan = &load->plan;
	struct bpf_map_info info;

	plan->maps = load->maps;
	plan->buffer_site = named;
	plan->sees_own_frames = program_starts_stack(load->request.kind.type);
	for (size_t i = 0; i < load->request.borrowed_count; i++) {
		int fd = load->request.borrowed[i].ours;

		if (plan->map_count == MAX_STACK_MAPS || !stack_map_info(fd, &info))
			continue;
		load->analysis.wants_build_ids |= info.map_flags & BPF_F_STACK_BUILD_ID;
		load->maps[plan->map_count++] = (struct stack_map){
			fd, named | CALL_SITE(info.id, MIN(info.value_size / 8, UINT16_MAX))};
	}
	if (load->analysis.wants_build_ids)
		return refuse(load, "it asks for build ids and file offsets");
	if (load->analysis.calls_get_stackid && !plan->map_count)
		return refuse(load, "its stack map is inside another map");
	return load->analysis.has_jump_table ? refuse(load, "it has a jump table") : 0;
}

static struct btf *copy_btf(int fd)
{
	struct bpf_btf_info info = {0};
	uint32_t size = sizeof(info);
	CLEANUP(freep) void *bytes = NULL;

	if (bpf_obj_get_info_by_fd(fd, &info, &size) < 0 || !(bytes = malloc(info.btf_size)))
		return NULL;
	info = (struct bpf_btf_info){.btf = (uintptr_t)bytes, .btf_size = info.btf_size};
	return bpf_obj_get_info_by_fd(fd, &info, &size) < 0 ? NULL : btf__new(bytes, info.btf_size);
}

/* The kernel allows a tail call from a function only in a program whose functions have types. */
static int plan_types(struct load *load)
{
	int fd = (int)load->request.attr.known.prog_btf_fd, prototype, main_type, static_type;
	const char *name = load->request.name;

	load->btf = fd ? copy_btf(fd) : btf__new_empty();
	if (!load->btf)
		return refuse(load, "its BTF can't be read: %m");
	prototype =
		btf__add_func_proto(load->btf, btf__add_int(load->btf, "int", 4, BTF_INT_SIGNED));
	/* This names the program in kernel stacks. It has to be an identifier. */
	main_type = btf__add_func(load->btf, isalpha(*name) || *name == '_' ? name : "program",
				  BTF_FUNC_STATIC, prototype);
	static_type = btf__add_func(load->btf, "stackd", BTF_FUNC_STATIC, prototype);
	if (main_type < 0 || static_type < 0 || btf__load_into_kernel(load->btf) < 0)
		return refuse(load, "its BTF can't be extended: %m");
	load->plan.main_type = main_type;
	load->plan.static_type = static_type;
	return 0;
}

/* The last line before the statistics. This cuts the log there. */
static const char *reason_in_log(const struct load *load, int error)
{
	char *end = strstr(load->log, "verification time") ?: strchr(load->log, '\0');

	if (end == load->log)
		return strerror(-error);
	end[end[-1] == '\n' ? -1 : 0] = '\0';
	end = strrchr(load->log, '\n');
	return end ? end + 1 : load->log;
}

static int load_rewritten(struct load *load)
{
	CLEANUP(program_free) struct program program = {0};
	int r = rewrite(&program, &load->request.program, &load->analysis, &load->plan);

	*load->log = '\0';
	if (r == -E2BIG)
		return refuse(load, "it would grow too long for its jumps");
	if (r < 0)
		return refuse(load, "it can't be rewritten: %s", strerror(-r));
	r = load_program(load, &program, btf__fd(load->btf), load->request.attr.known.log_level);
	if (r >= 0)
		return r;
	/* The tool's log may no longer fit, and a reason would be one line among many there. */
	if (load->request.attr.known.log_level)
		r = load_program(load, &program, btf__fd(load->btf), 0);
	if (r < 0)
		refuse(load, "the kernel refuses it with a call of stackd: %s",
		       reason_in_log(load, r));
	return r;
}

/* Some verifiers allow a tail call in a callback, which has no count of tail calls to go by. */
static int load_either_way(struct load *load)
{
	if (!load->analysis.calls_in_callback) {
		int fd = load_rewritten(load);

		if (fd >= 0 || !strstr(load->log, FRAME_TOO_LARGE))
			return fd;
	}
	load->plan.buffer_site |=
		CALL_SITE(0, MIN(load->analysis.buffer_size / 8, MAX_WORDS_AHEAD));
	load->plan.ahead = true;
	return load_rewritten(load);
}

static int load_and_bind(struct load *load, struct session *session)
{
	struct stub_set *set;
	CLEANUP(closep) int fd = -1;
	int r = plan_sites(load) ?: plan_types(load);

	if (r < 0)
		return r;
	set = stubs_for_kind(&session->stubs, &load->request.kind);
	if (!set)
		return refuse(load, "there are no stubs for it");
	load->plan.stubs = set->stubs;
	fd = load_either_way(load);
	if (fd < 0)
		return fd;
	if (session_connect(session) < 0)
		return refuse(load, "there is no daemon");
	/* That binds the set's program array, and so the programs to come. */
	if (!set->is_bound && stackd_bind_program(session->connection.session, fd) < 0)
		return refuse(load, "%s", stackd_last_error());
	set->is_bound = true;
	return TAKE_FD(fd);
}

/* Tools load broken programs to find out what the kernel has. Those are not worth a word. */
static bool loads_as_it_is(struct load *load)
{
	const struct load_request *request = &load->request;
	CLEANUP(closep)
	int fd = load_program(load, &request->program, (int)request->attr.known.prog_btf_fd, 0);

	return fd >= 0;
}

static void pass_log(const struct load *load)
{
	const union bpf_attr *attr = &load->request.attr.known;
	uint32_t size = strlen(load->log) + 1;

	if (!attr->log_level || size > attr->log_size)
		return;
	call_write(load->call, attr->log_buf, load->log, size);
	if (load->request.attr_size >= offsetof(union load_attr, token_fd))
		call_write(load->call,
			   load->call->arguments[1] + offsetof(union load_attr, log_true_size),
			   &size, sizeof(size));
}

/* Gives 0 if the call is answered. `problem` stays empty if the tool loses nothing. */
static int replace(struct load *load, struct session *session, struct relative *caller)
{
	const union bpf_attr *attr = &load->request.attr.known;
	const char *problem = request_problem(&load->request);
	CLEANUP(closep) int fd = -1;
	int r;

	load->capabilities = caller_capabilities(load->call);
	if (!capabilities_allow_tracing(load->capabilities))
		return refuse(load, "its process has not got stackctl's privileges");
	if (analyze(&load->analysis, &load->request.program.code) < 0 ||
	    (!load->analysis.calls_get_stackid && !load->analysis.calls_get_stack))
		return -EINVAL;
	if (problem)
		return refuse(load, "%s", problem);
	r = request_read_rest(&load->request, load->call, caller);
	if (r == -EBADF || r == -EFAULT || r == -EINVAL)
		return r;
	load->log = malloc(MAX(LOG_SIZE, MIN(attr->log_size, MAX_LOG_SIZE)));
	if (r < 0 || !load->log)
		return refuse(load, "it can't be copied: %s", strerror(r ? -r : ENOMEM));
	fd = load_and_bind(load, session);
	if (fd < 0) {
		if (!loads_as_it_is(load))
			*load->problem = '\0';
		return fd;
	}
	caller->may_ask = true;
	session->has_names |= load->plan.buffer_site & CALL_SITE_NAMED;
	probed_note_program(session, caller->pid, &load->analysis);
	pass_log(load);
	return call_answer_with_fd(load->call, fd);
}

/* This is all that is read of a program whose process may not trace. */
static bool may_take_stacks(const struct code *code)
{
	for (uint32_t at = 0; at < code->count; at++)
		if (insn_calls_helper(code->insns[at], BPF_FUNC_get_stackid) ||
		    insn_calls_helper(code->insns[at], BPF_FUNC_get_stack))
			return true;
	return false;
}

int64_t load_answer(struct session *session, struct relative *caller, const struct call *call)
{
	CLEANUP(load_free) struct load load = {.call = call};
	const char *name = load.request.name;

	if (request_read_code(&load.request, call) < 0 ||
	    !may_take_stacks(&load.request.program.code))
		return CALL_CONTINUES;
	if (replace(&load, session, caller) == 0) {
		session->rewritten++;
		if (session->options->common.verbose)
			say("program '%s' is rewritten%s", name,
			    load.plan.ahead ? ", and takes its stack ahead" : "");
		return CALL_ANSWERED;
	}
	if (*load.problem) {
		session->unchanged++;
		say("program '%s' keeps the kernel's user stacks, since %s", name, load.problem);
	}
	return CALL_CONTINUES;
}
