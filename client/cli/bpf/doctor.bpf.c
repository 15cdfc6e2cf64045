/*
 * `stackctl doctor`: the smallest client of each kind. One program is loaded at a time, and acts
 * only in stackctl's own process. The kernel hooks are all on the way of getpgid(pid).
 */
#include "client/cli/bpf/selection.bpf.h"

#include <asm/ptrace.h>
#include <stdbool.h>
#include <bpf/usdt.bpf.h>

STACKD_SLEEPABLE_MAP(sleepable_stacks);

/* 0 until a program has run, then the first id or the last error. */
long result;

/* Unlike selection_has_current(), this takes stackctl, and suits a sleepable program. */
static __always_inline int current_is_chosen(void)
{
	const struct selection_state *state = selection_state();

	return state && state->mode == SELECT_PID && visible_pid(state) == (int)state->pid;
}

/* `verdict` is what leaves the kernel and other tools unaffected. */
#define PROGRAM(name, section, map, verdict)                                      \
	SEC("?" section)                                                          \
	int name(void *ctx)                                                       \
	{                                                                         \
		if (result <= 0 && current_is_chosen())                           \
			result = stackd_get_stackid(ctx, &map, BPF_F_USER_STACK); \
		return verdict;                                                   \
	}

PROGRAM(on_perf_event, "perf_event", stacks, 0)
PROGRAM(on_probe, "kprobe", stacks, 0)
PROGRAM(on_usdt, "usdt", stacks, 0)
PROGRAM(on_sleepable, "uprobe.s", sleepable_stacks, 0)
PROGRAM(on_tracepoint, "tracepoint", stacks, 1)
PROGRAM(on_raw_tp, "raw_tp", stacks, 0)
PROGRAM(on_tp_btf, "tp_btf/sys_enter", stacks, 0)
/* doctor/kinds.c gives it a type and a function. */
PROGRAM(on_function, "kprobe", stacks, 0)
PROGRAM(on_lsm, "lsm/task_getpgid", stacks, 0)
