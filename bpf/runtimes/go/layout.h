/*
 * What BPF and the worker share about Go. See its src/runtime/runtime2.go.
 *
 * Ordinary Go frames have rows in the compact table. But a thread moves between three stacks: its
 * goroutine's (m.curg), its own (m.g0, where C code and the scheduler run), and the signal stack.
 * The functions that switch have roles, and what they saved in the two g's leads back to the
 * caller's stack.
 */
#pragma once

#include "bpf/abi/capture.h"

enum go_role {
	GO_ROLE_NONE,
	GO_ROLE_SYSTEMSTACK,	/* calls on g0, and keeps its own frame on the goroutine's stack */
	GO_ROLE_LEAVE,		/* calls on g0 and never returns: mcall, morestack */
	GO_ROLE_LEAVING,	/* its start, while the return address is in a register */
	GO_ROLE_SCHEDULE,	/* from here on m.curg is not the goroutine that left */
	GO_ROLE_CALL_C,		/* calls on g0, and saves the depth of the goroutine's stack */
	GO_ROLE_CALLBACK,	/* has a frame of the same size on both stacks */
	GO_ROLE_INJECTED,	/* a signal handler made it look called from an interrupted pc */
	GO_ROLE_UNKNOWN_SWITCH, /* any switch, in a file that is refused */
};

/* Added to the roles in a file that uses another's runtime, and so that one's capture. */
#define GO_ROLE_IN_GUEST 0x100

enum go_labels_form {
	GO_LABELS_IN_SLICE,
	GO_LABELS_IN_MAP,
	GO_LABELS_UNKNOWN,
};

#define GO_SAVED_REST 4

/* The start of runtime.g. The worker checks it against the file's type information. */
struct go_g {
	__u64 stack_low, stack_high;
	__u64 unused[4];
	__u64 m;
	__u64 saved_sp, saved_pc; /* g.sched */
	__u64 saved_rest[GO_SAVED_REST];
};

#define GO_MAX_G_SIZE 1024

/* By ELF virtual address. */
struct go_extent {
	__u64 start, size;
};

/* The `data` of the runtime info. */
struct go_info {
	__s64 tls_offset;      /* of the current g, from the thread pointer */
	__u64 tls_offset_slot; /* in a library: the address at which the loader puts that offset */
	__u64 text, text_size; /* Go's own code */
	__u32 with_c;	       /* runtime/cgo is linked in */
	__u32 g_saved_link;    /* an index of `saved_rest` */
	__u32 g_labels;
	__u32 m_g0, m_curg, m_vdso_sp;
	__u32 labels_form;
	__u32 call_c_slot; /* where GO_ROLE_CALL_C keeps the g, from sp */

	/* For the list of goroutines. */
	struct go_extent table, data, bss;
	__u32 g_size, g_id, g_status, g_wait_reason;
};

/* The `words` of the capture. All are 0 on a thread that Go doesn't know. */
struct go_thread {
	__u64 stack_low, stack_high; /* of the goroutine; 0 if there is none */
	__u64 saved_sp, saved_pc;
	__u64 saved_link; /* not 0 if the function at `saved_pc` has yet to save it */
	__u64 system_sp;  /* where a switch to g0 starts */
	__u64 call_c_slot;
};

_Static_assert(sizeof(struct go_info) <= RUNTIME_DATA_SIZE, "the info fits");
_Static_assert(sizeof(struct go_thread) <= CAPTURE_WORDS * sizeof(__u64), "the words fit");

WALK_INLINE bool go_on_goroutine(const struct go_thread *thread, __u64 sp)
{
	return sp - thread->stack_low < thread->stack_high - thread->stack_low;
}
