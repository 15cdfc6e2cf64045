/*
 * The causes of STACKD_END_RUNTIME_UNREADABLE. A walk carries one wherever it carries an enum
 * stackd_end, so causes cost it nothing. The daemon counts them, and reports the public reason.
 */
#pragma once

#include "bpf/abi/types.h"

/* X(name, meaning) */
#define UNREADABLE_CAUSES(X)                                                                    \
	X(missing_frames, "The walk ended with interpreter frames left over.")                  \
	X(interpreter_thread, "The interpreter's state for the thread could not be read.")      \
	X(interpreter_endless, "The interpreter's chain of frames did not end.")                \
	X(interpreter_extra_call, "A call of the eval function had no interpreter frames.")     \
	X(interpreter_missed_call, "The walk passed a call of the eval function unnoticed.")    \
	X(beam_scheduler, "The BEAM scheduler of the thread could not be read.")                \
	X(beam_process, "The stack of an Erlang process was not found.")                        \
	X(beam_stack, "The stack of an Erlang process could not be read to its end.")           \
	X(beam_code, "The tables of an Erlang module could not be read.")                       \
	X(beam_root, "The caller of a BEAM scheduler's loop was not found.")                    \
	X(dotnet_unwind_info, "No unwind rule was found for a .NET method.")                    \
	X(go_stack_switch, "A switch of stacks did not lead back to the goroutine's stack.")    \
	X(go_saved_sp, "The goroutine's saved stack pointer was outside its stack.")            \
	X(hotspot_caller, "The caller of a frame in HotSpot's code cache was not found.")       \
	X(hotspot_continuation, "A virtual thread's frames on the Java heap were not found.")   \
	X(hotspot_empty_chunk, "A virtual thread has no frames on the Java heap to return to.") \
	X(hotspot_chunk_frame, "A virtual thread's frame on the Java heap was not valid.")      \
	X(luajit_frame, "A Lua frame or its coroutine could not be read.")                      \
	X(luajit_entry, "A native frame of LuaJIT's interpreter could not be read.")            \
	X(luajit_group, "Some Lua frames had no entry into the VM.")                            \
	X(perl_context, "Perl's stack of contexts could not be read.")                          \
	X(perl_other_interpreter, "The current Perl interpreter was not perl_run()'s.")         \
	X(perl_loop, "A run loop had no Perl frames, so another may have had its.")             \
	X(php_frame, "A PHP frame could not be read.")                                          \
	X(php_function, "A PHP frame did not point to a function.")                             \
	X(php_generator, "A delegating PHP generator had no frame.")                            \
	X(php_unlinked, "A PHP generator was not yet linked to its caller.")                    \
	X(php_group, "Some PHP frames had no call of execute_ex().")                            \
	X(python_frame, "A Python frame could not be read.")                                    \
	X(python_code, "A Python frame did not point to a code object.")                        \
	X(python_greenlet_switch, "The thread was switching between greenlets.")                \
	X(ruby_frame, "A Ruby control frame could not be read.")                                \
	X(ruby_call_site, "The Ruby frame that has the file and line could not be read.")       \
	X(ruby_iseq, "A Ruby control frame or its iseq could not be read.")                     \
	X(ruby_exec_call, "A call of rb_vm_exec() had no Ruby frames.")                         \
	X(ruby_fiber_switch, "The thread was switching between Ruby fibers.")                   \
	X(v8_function, "The code or function of a JavaScript frame could not be read.")         \
	X(v8_table_size, "The tables of optimised JavaScript code were too large to send.")     \
	X(v8_budget, "The walk used up its budget of reads, or the raw ring was full.")

enum unreadable_cause {
	UNREADABLE_BASE = 0x80, /* above every enum stackd_end */
#define UNREADABLE_CONSTANT(name, meaning) UNREADABLE_##name,
	UNREADABLE_CAUSES(UNREADABLE_CONSTANT)
#undef UNREADABLE_CONSTANT
	UNREADABLE_LIMIT,
};

WALK_INLINE bool is_unreadable_cause(__u64 end)
{
	return end > UNREADABLE_BASE && end < UNREADABLE_LIMIT;
}
