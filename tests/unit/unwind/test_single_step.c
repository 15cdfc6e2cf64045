/*
 * Single-steps a program from its first instruction to its last. A shadow stack, kept from the
 * calls, returns and signals that are seen, says what the walker must find at each.
 */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "tests/unit/unwind/process.h"

#define MAX_SHADOW 64

struct subject {
	const char *path;
	bool has_all_cfi; /* false for Debian's musl */
};

struct stepper {
	pid_t pid;
	struct process *process;
	struct user_regs_struct regs;
	struct walk walk;

	struct shadow_frame {
		uint64_t pc;
		bool interrupted;
	} shadow[MAX_SHADOW];
	size_t depth;

	uint64_t steps, whole, synthesised, bare, signals;
};

enum instruction {
	OTHER,
	CALL,
	RETURN,
	SYSCALL,
};

static enum instruction decode(uint64_t bytes)
{
	/* addr32, bnd, rep, notrack and REX */
	while ((bytes & 0xff) == 0x67 || (bytes & 0xfe) == 0xf2 || (bytes & 0xff) == 0x3e ||
	       (bytes & 0xf0) == 0x40)
		bytes >>= 8;
	if ((bytes & 0xff) == 0xe8 || (bytes & 0x38ff) == 0x10ff)
		return CALL;
	if ((bytes & 0xff) == 0xc3)
		return RETURN;
	return (bytes & 0xffff) == 0x050f ? SYSCALL : OTHER;
}

static void shadow_push(struct stepper *s, uint64_t pc, bool interrupted)
{
	assert_in_range(s->depth, 0, MAX_SHADOW - 1);
	s->shadow[s->depth++] = (struct shadow_frame){pc, interrupted};
}

static void shadow_pop(struct stepper *s)
{
	assert_int_not_equal(s->depth, 0);
	assert_int_equal(s->shadow[--s->depth].pc, s->regs.rip);
}

static void report_difference(struct stepper *s)
{
	print_message("the walk ended with %u after\n", s->walk.end);
	for (size_t i = 0; i < s->walk.frame_count; i++)
		process_describe(s->process, s->walk.frames[i].ip);
	print_message("but the callers are\n");
	for (size_t i = s->depth; i-- > 0;)
		process_describe(s->process, s->shadow[i].pc);
	fail();
}

static void walk_from_registers(struct stepper *s, uint32_t flags)
{
	const struct host_source source = process_source(s->process);
	const struct user_regs_struct *r = &s->regs;
	const __u64 regs[] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8,
			      r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip};

	memcpy(s->walk.start.regs, regs, sizeof(regs));
	s->walk.start.flags = flags;
	s->walk.limits.max_depth = WALK_MAX_FRAMES;
	process_forget_memory(s->process);
	assert_true(host_walk(&s->walk, &source));
}

/* The walk must be right as far as there are rules. Returns whether that is all the way. */
static bool check_walk(struct stepper *s, uint32_t flags)
{
	struct shadow_frame frame = {s->regs.rip, !(flags & START_AFTER_INSTRUCTION)};

	walk_from_registers(s, flags);
	for (size_t i = 0; i <= s->depth; i++) {
		const struct walk_frame *found = &s->walk.frames[i];

		if (i)
			frame = s->shadow[s->depth - i];
		if (i >= s->walk.frame_count || found->ip != frame.pc ||
		    found->flags & FRAME_GUESSED)
			report_difference(s);
		if (process_rule(s->process, frame.pc - !frame.interrupted).kind == RULE_NONE)
			return false;
	}
	if (s->walk.frame_count != s->depth + 1 || s->walk.end != STACKD_END_COMPLETE)
		report_difference(s);
	return true;
}

/* Returns the signal that stopped the child, or 0 once it has exited. */
static int resume(struct stepper *s, long signal)
{
	int status;

	assert_int_equal(ptrace(PTRACE_SINGLESTEP, s->pid, NULL, signal), 0);
	assert_int_equal(waitpid(s->pid, &status, 0), s->pid);
	if (!WIFSTOPPED(status)) {
		assert_int_equal(status, 0);
		return 0;
	}
	assert_int_equal(ptrace(PTRACE_GETREGS, s->pid, NULL, &s->regs), 0);
	return WSTOPSIG(status);
}

static void enter_handler(struct stepper *s, int signal)
{
	shadow_push(s, s->regs.rip, true);
	assert_int_equal(resume(s, signal), SIGTRAP);
	shadow_push(s, process_word(s->process, s->regs.rsp), false);
	s->signals++;
}

static bool step(struct stepper *s)
{
	enum instruction instruction = decode(process_word(s->process, s->regs.rip));
	uint64_t number = s->regs.rax, pc = s->regs.rip;
	int signal = resume(s, 0);

	/* Any signal but the step's own stops the child before the instruction has run. */
	if (signal == SIGUSR1 || signal == SIGUSR2)
		enter_handler(s, signal);
	else if (signal != SIGTRAP)
		assert_true(!signal || signal == SIGCHLD);
	else if (instruction == CALL)
		shadow_push(s, process_word(s->process, s->regs.rsp), false);
	else if (instruction == RETURN || (instruction == SYSCALL && number == SYS_rt_sigreturn))
		shadow_pop(s);
	else if (instruction == SYSCALL && number == SYS_mmap)
		process_read_mappings(s->process);

	/* The thread as a tracepoint in that system call would have seen it. */
	if (signal == SIGTRAP && instruction == SYSCALL && s->regs.rip == pc + 2)
		check_walk(s, START_AFTER_INSTRUCTION);
	return signal != 0;
}

static void start(struct stepper *s, const char *path)
{
	int status;

	s->pid = fork();
	if (s->pid == 0) {
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		execle(path, path, NULL, (char *[]){NULL});
		_exit(1);
	}
	assert_int_equal(waitpid(s->pid, &status, 0), s->pid);
	assert_true(WIFSTOPPED(status));
	assert_int_equal(ptrace(PTRACE_SETOPTIONS, s->pid, NULL, PTRACE_O_EXITKILL), 0);
	assert_int_equal(ptrace(PTRACE_GETREGS, s->pid, NULL, &s->regs), 0);
	s->process = process_open(s->pid);
}

static void every_instruction(void **state)
{
	CLEANUP(freep) struct stepper *s = calloc(1, sizeof(*s));
	const struct subject *subject = *state;

	start(s, subject->path);
	do {
		bool bare = process_rule(s->process, s->regs.rip).kind == RULE_NONE;

		s->steps++;
		s->whole += check_walk(s, 0);
		s->bare += bare;
		s->synthesised += !bare && !process_has_cfi(s->process, s->regs.rip);
	} while (step(s));
	process_close(s->process);

	print_message(
		"%lu instructions: %lu whole stacks, %lu by a synthesised rule, %lu with none\n",
		s->steps, s->whole, s->synthesised, s->bare);
	assert_int_equal(s->signals, 2);
	assert_in_range(s->synthesised, 20, s->steps);
	/* Parent and child share three instructions of clone3(), or of clone() after it. */
	if (subject->has_all_cfi)
		assert_in_range(s->whole, s->steps - 5, s->steps);
}

#define SUBJECT_TEST(toolchain, all_cfi)                                                \
	{                                                                               \
		.name = "every_instruction " toolchain, .test_func = every_instruction, \
		.initial_state = &(struct subject){SUBJECT toolchain, all_cfi},         \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SUBJECT_TEST("gcc", true),	  SUBJECT_TEST("lld", true),
		SUBJECT_TEST("ibt", true),	  SUBJECT_TEST("static", true),
		SUBJECT_TEST("static_pie", true), SUBJECT_TEST("musl", false),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
