/*
 * stackd for BPF programs: whole, named stacks through a call shaped like bpf_get_stackid().
 *
 *	STACKD_MAP(stacks);
 *
 *	SEC("uprobe")
 *	int on_malloc(struct pt_regs *ctx)
 *	{
 *		long id = stackd_get_stackid(ctx, &stacks, BPF_F_USER_STACK);
 *		...
 *	}
 *
 * Include it after vmlinux.h or <linux/bpf.h>, and compile with -g -O2. The object loads with no
 * daemon present; stackd_bind() in the client's process connects it afterwards.
 *
 * The call is a tail call made from a subprogram, and the kernel allows that only while the
 * callers use less than 256 bytes of BPF stack. Past that the load fails with EACCES: keep large
 * structures in a per-CPU array or in a ring buffer reservation.
 */
#ifndef STACKD_BPF_H
#define STACKD_BPF_H

#include <bpf/bpf_helpers.h>

#include "abi.h"

/*
 * Declares a map to pass to the calls below. The kernel ties each one to one kind of program, so
 * an object with uprobes and tracepoints declares two. Ids are valid across all of them.
 */
#define STACKD_MAP(name)                                 \
	struct {                                         \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY);   \
		__uint(max_entries, STACKD_MAP_ENTRIES); \
		__uint(key_size, sizeof(__u32));         \
		__uint(value_size, sizeof(__u32));       \
	} name SEC(".maps")

/*
 * The same for sleepable uprobes, where the object must also run on kernels that refuse them a
 * tail call. There stackd_prepare() switches these maps to a BPF extension before the load. Pass
 * such a map to your own functions as `struct stackd_sleepable_map *`, not as `void *`.
 */
#define STACKD_SLEEPABLE_MAP(name) struct stackd_sleepable_map name SEC(".maps")

struct stackd_sleepable_map {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, STACKD_SLEEPABLE_MAP_ENTRIES);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
};

/*
 * long stackd_get_stackid(void *ctx, void *map, __u64 flags)
 *
 * `flags` is 0 for the kernel stack, BPF_F_USER_STACK or STACKD_F_MIXED, with the number of frames
 * to skip in the low byte. Add any of STACKD_F_DEPTH(n), STACKD_F_NATIVE and STACKD_F_LABELS.
 * Returns an id from 1 up that fits an int, or:
 *
 *	-EFAULT		there is no such stack
 *	-EINVAL		unknown flags
 *	-ENOTCONN	no live daemon is bound
 *	-EPROTO		the daemon can't serve this version of the header
 *	-EBUSY		every call slot of this CPU is taken
 *	-EAGAIN		the daemon is behind with this process
 *	-ENOMEM		the ring to the daemon is full
 *	-ENOSPC		the session holds `max_stacks` ids
 */
#define stackd_get_stackid(ctx, map, flags) \
	stackd__call(ctx, map, flags, 0, STACKD_OP_GET_STACKID, STACKD__MAY_SLEEP(map))

/*
 * long stackd_emit(void *ctx, void *map, __u64 flags, __u64 value)
 *
 * The same, and if there is an id it also queues an event that carries `value`.
 */
#define stackd_emit(ctx, map, flags, value) \
	stackd__call(ctx, map, flags, value, STACKD_OP_EMIT, STACKD__MAY_SLEEP(map))

/*
 * long stackd_get_stack(void *ctx, void *map, void *buf, __u32 size, __u64 flags)
 *
 * As bpf_get_stack(): writes a 64-bit word for each of the first size / 8 frames, zeroes the rest
 * of the buffer, and returns how many bytes the words have. `flags` and the errors are as above,
 * and `size` must be a positive multiple of 8. After an error the whole buffer is
 * zero.
 *
 * A word is a kernel or native frame's address, or a tagged word (see abi.h) that
 * stackd_lookup_word() names. It is never 0. A stack that the daemon has to walk, such as the first
 * of a process that is not watched, is one tagged word with the index STACKD_WORD_WHOLE.
 */
#define stackd_get_stack(ctx, map, buf, size, flags) \
	stackd_get_stack_and_id(ctx, map, buf, size, flags, 0)

/*
 * long stackd_get_stack_and_id(void *ctx, void *map, void *buf, __u32 size, __u64 flags, long *id)
 *
 * The same, and it sets `id`, which may be NULL, to the stack's id or the negative errno. Each call
 * of either takes an id, which counts against `max_stacks` until it is forgotten.
 */
#define stackd_get_stack_and_id(ctx, map, buf, size, flags, id) \
	stackd__get_stack(ctx, map, buf, size, flags, id, STACKD__MAY_SLEEP(map))

/*
 * long stackd_get_task_stackid(void *ctx, void *map, __u64 flags)
 *
 * After bpf_get_task_stack(): the stack of the task that a sleepable task iterator ("iter.s/task")
 * is at. The kernel must let a sleepable program make a tail call, which Linux 6.18 and older
 * don't; stackd_threads() works there too. Use it once in a run of the program. `flags` and the
 * errors are as for stackd_get_stackid(), but -EBUSY also means that another iterator is in this
 * call. No counter has these further ones:
 *
 *	-ESTALE		the task is on a CPU, or has run meanwhile
 *	-EDEADLK	its process is changing its mappings, so reading it could block
 *	-EINPROGRESS	it has more to read; return 1, and the kernel runs the program for the task
 *			again, though the iterator's reader may see EAGAIN
 */
#define stackd_get_task_stackid(ctx, map, flags) stackd__get_task_stackid(ctx, map, flags)

/* Whether the current task is the daemon or one of its workers. */
static __always_inline int stackd_current_is_daemon(void);

/* The rest is the implementation. docs/protocol.md describes it for other languages. */

/*
 * Weak, so that several source files can be linked into one object. Define STACKD_NO_WEAK first for
 * a loader that refuses weak symbols, as cilium/ebpf does.
 */
#ifdef STACKD_NO_WEAK
#define STACKD__WEAK
#else
#define STACKD__WEAK __weak
#endif

/* errno.h is not available beside vmlinux.h. */
#define STACKD__EBUSY 16
#define STACKD__EPROTO 71
#define STACKD__ENOTCONN 107
#define STACKD__EINPROGRESS 115

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stackd_binding);
} stackd_binding STACKD__WEAK SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
			__uint(max_entries, 1);
			/*
			 * Linux 6.1 takes only a map that, like this model, has BTF and a structure
			 * for its value. clang 14 emits no more than the name of a named one here.
			 */
			__type(key, __u32);
			__type(value, struct { char bytes[sizeof(struct stackd_slots)]; });
		});
} stackd_slots STACKD__WEAK SEC(".maps");

/* Set by stackd_prepare(). The verifier drops the route that is not taken. */
static const volatile __u32 stackd_by_extension SEC(".rodata.stackd");

#define STACKD__MAY_SLEEP(map) \
	__builtin_types_compatible_p(__typeof__(map), struct stackd_sleepable_map *)

/* The daemon replaces this function on the extension route. */
STACKD__WEAK __noinline int stackd_extension(__u64 owner)
{
	__u64 never = 0;

	/*
	 * Some kernels take this helper for one that changes packets, and let an extension use it
	 * only if the function that it replaces does. They look before they drop dead code.
	 */
	asm volatile("" : "+r"(owner), "+r"(never));
	if (never)
		bpf_dynptr_write(0, 0, 0, 0, 0);
	return 0;
}

/* The entry program takes this function's place, and so returns to its caller. */
static __noinline __attribute__((unused)) int stackd__tail_call(void *ctx, void *map)
{
	int result = 0;

	bpf_tail_call(ctx, map, 0);
	/* Newer verifiers want a scalar returned, and clang drops a result that it can predict. */
	asm volatile("" : "+r"(result));
	return result;
}

/*
 * The functions below are written to take little BPF stack. They share one `zero` as the key of
 * every map, and look the binding up where it is needed, so that no helper's call has to keep it.
 */
static __always_inline struct stackd_binding *stackd__binding(const __u32 *zero)
{
	return bpf_map_lookup_elem(&stackd_binding, zero);
}

/* Returns `error`, having counted it if no session can. */
static __always_inline long stackd__fail(const __u32 *zero, long error)
{
	struct stackd_binding *binding = stackd__binding(zero);

	if (binding && error == -STACKD__ENOTCONN)
		__sync_fetch_and_add(&binding->not_connected, 1);
	else if (binding && error == -STACKD__EBUSY)
		__sync_fetch_and_add(&binding->busy, 1);
	else if (binding && error == -STACKD__EPROTO)
		__sync_fetch_and_add(&binding->bad_version, 1);
	return error;
}

/* Returns a slot that holds the request, or NULL with `error` set. */
static __always_inline volatile struct stackd_slot *
stackd__claim(const __u32 *zero, void *ctx, __u64 flags, __u64 value, __u32 op, long *error)
{
	volatile struct stackd_slot *slot;
	struct stackd_slots *slots;
	void *inner;
	int i;

	inner = bpf_map_lookup_elem(&stackd_slots, zero);
	slots = inner ? bpf_map_lookup_elem(inner, zero) : 0;
	*error = -STACKD__ENOTCONN;
	if (!slots)
		return 0;

	/*
	 * Calls on one CPU interrupt and preempt each other, so slots are freed in any order.
	 *
	 * No loop may be left in the caller. Across one, clang 14 forgets that a value was tested
	 * for its sign (llvm/lib/Analysis/LazyValueInfo.cpp). A later division of it then stays
	 * signed, which crashes the BPF back end.
	 */
	slot = slots->slot;
	*error = -STACKD__EBUSY;
#pragma clang loop unroll(full)
	for (i = 0; __sync_val_compare_and_swap(&slot->owner, 0, (__u64)ctx); slot++) {
		if (++i == STACKD_SLOTS_PER_CPU)
			return 0;
	}
	slot->flags = flags;
	slot->value = value;
	slot->result = -STACKD__ENOTCONN;
	slot->version = STACKD_ABI_VERSION;
	slot->op = op;
	return slot;
}

static __always_inline long stackd__enter(const __u32 *zero, void *ctx, void *map,
					  volatile struct stackd_slot *slot, int may_sleep)
{
	struct stackd_binding *binding = stackd__binding(zero);
	int unused;

	slot->token = binding ? binding->token : 0;
	/* Read at the branch: the verifier may forget a constant that has been on the stack. */
	unused = may_sleep && stackd_by_extension ? stackd_extension(slot->owner)
						  : stackd__tail_call(ctx, map);
	asm volatile("" : : "r"(unused) : "memory");
	return slot->result;
}

static __always_inline long stackd__call(void *ctx, void *map, __u64 flags, __u64 value, __u32 op,
					 int may_sleep)
{
	__u32 zero = 0;
	long result;
	volatile struct stackd_slot *slot = stackd__claim(&zero, ctx, flags, value, op, &result);

	if (slot) {
		result = stackd__enter(&zero, ctx, map, slot, may_sleep);
		slot->owner = 0;
	}
	return result > 0 ? result : stackd__fail(&zero, result);
}

/* Each call reads more of the task. The kernel allows one run of a program 33 tail calls. */
static __noinline __attribute__((unused)) long stackd__get_task_stackid(void *ctx, void *map,
									__u64 flags)
{
	long result = -STACKD__EINPROGRESS;
	int i;

#pragma clang loop unroll(disable)
	for (i = 0; i < 32 && result == -STACKD__EINPROGRESS; i++)
		result = stackd__call(ctx, map, flags, 0, STACKD_OP_GET_STACKID, 0);
	return result;
}

/*
 * Returns `bytes`, in a way that shows the verifier that it is at most `size`. Before Linux 6.8 a
 * comparison of two variables tells it nothing, so this subtracts what is left over.
 */
static __always_inline __u64 stackd__within(__u64 bytes, __u64 size)
{
	__u64 rest = (size - bytes) & 0x7fffffff;

	asm volatile("%0 -= %1\n\t"
		     "if %0 s>= 0 goto +1\n\t"
		     "%0 = 0"
		     : "+r"(size)
		     : "r"(rest));
	return size;
}

/* Returns `error`, which the verifier then knows to be one, also as an int. */
static __always_inline long stackd__as_error(long error)
{
	asm volatile("if %0 s< 0 goto +1\n\t"
		     "%0 = -1\n\t"
		     "if %0 s>= -4095 goto +1\n\t"
		     "%0 = -1"
		     : "+r"(error));
	return error;
}

static __always_inline __attribute__((unused)) long
stackd__get_stack(void *ctx, void *map, void *buf, __u64 size, __u64 flags, long *id, int may_sleep)
{
	volatile struct stackd_slot *slot;
	__u32 zero = 0;
	long result;

	/* A read that fails zeroes its buffer, and this one fails before it can fault. */
	bpf_probe_read_user(buf, size, (void *)-1L);
	slot = stackd__claim(&zero, ctx, flags, size, STACKD_OP_GET_STACK, &result);
	if (slot) {
		slot->words = 0;
		result = stackd__enter(&zero, ctx, map, slot, may_sleep);
		if (result > 0 && slot->words) {
			if (id)
				*id = result;
			size = stackd__within(slot->words_size, size);
			bpf_probe_read_kernel(buf, size, (void *)slot->words);
			slot->owner = 0;
			return (long)size;
		}
		slot->owner = 0;
		if (result > 0)
			result = -STACKD__EPROTO;
	}
	if (id)
		*id = result;
	return stackd__as_error(stackd__fail(&zero, result));
}

struct task_struct___stackd {
	int tgid;
	struct task_struct___stackd *real_parent;
} __attribute__((preserve_access_index));

static __always_inline __attribute__((unused)) int stackd_current_is_daemon(void)
{
	struct task_struct___stackd *task = (void *)bpf_get_current_task_btf();
	__u32 zero = 0;
	struct stackd_binding *binding = stackd__binding(&zero);

	if (!binding || !binding->daemon_pid)
		return 0;
	return (__u32)task->tgid == binding->daemon_pid ||
	       (__u32)task->real_parent->tgid == binding->daemon_pid;
}

#endif
