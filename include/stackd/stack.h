/* What a resolved stack is made of. Include stackd.h, not this file. Values never change. */
#ifndef STACKD_STACK_H
#define STACKD_STACK_H

/* How a walk ended: X(constant, value, name, meaning). */
#define STACKD_ENDS(X)                                                                           \
	X(COMPLETE, 0, "complete", "the walk reached the outermost frame")                       \
	X(MAX_DEPTH, 1, "max_depth", "the stack has more frames than the session's max_depth")   \
	X(NO_UNWIND_INFO, 2, "no_unwind_info", "the code has neither CFI nor a frame pointer")   \
	X(NO_MAPPING, 3, "no_mapping", "an address lies outside all executable mappings")        \
	X(STACK_UNREADABLE, 4, "stack_unreadable", "a stack page is not mapped or not resident") \
	X(BAD_FRAME, 5, "bad_frame", "the CFI leads to an impossible frame")                     \
	X(SNAPSHOT_TRUNCATED, 6, "snapshot_truncated",                                           \
	  "the stack is larger than the copy taken of it")                                       \
	X(FILE_UNAVAILABLE, 7, "file_unavailable", "the mapped file is gone or has changed")     \
	X(BAD_FILE, 8, "bad_file", "the mapped file could not be parsed")                        \
	X(OVER_BUDGET, 9, "over_budget", "the file's tables do not fit the daemon's limits")     \
	X(PROCESS_UNKNOWN, 10, "process_unknown", "the process's mappings could not be learnt")  \
	X(UNSUPPORTED_ABI, 11, "unsupported_abi", "the process runs 32-bit code")                \
	X(EXCLUDED, 12, "excluded", "the daemon's configuration excludes the process")           \
	X(IN_PROBE, 13, "in_probe", "the thread was inside the kernel's uprobe trampoline")      \
	X(RUNTIME_NOT_READY, 14, "runtime_not_ready",                                            \
	  "the runtime was not attached yet, so its frames are missing")                         \
	X(RUNTIME_UNSUPPORTED, 15, "runtime_unsupported",                                        \
	  "this version of the runtime is unknown, so its frames are missing")                   \
	X(RUNTIME_UNREADABLE, 16, "runtime_unreadable",                                          \
	  "the runtime's own structures could not be followed")

enum stackd_end {
#define STACKD__END(constant, value, name, meaning) STACKD_END_##constant = (value),
	STACKD_ENDS(STACKD__END)
#undef STACKD__END
};

/*
 * What a frame belongs to: X(constant, value, name). A gap is no call: it stands for frames that
 * are missing between its neighbours. It has the function "[gap]" and no address, and its stack is
 * never complete.
 */
#define STACKD_FRAME_KINDS(X)  \
	X(KERNEL, 0, "kernel") \
	X(NATIVE, 1, "native") \
	X(GO, 2, "go")         \
	X(PYTHON, 3, "python") \
	X(JAVA, 4, "java")     \
	X(JS, 5, "js")         \
	X(RUBY, 6, "ruby")     \
	X(PHP, 7, "php")       \
	X(PERL, 8, "perl")     \
	X(DOTNET, 9, "dotnet") \
	X(JIT, 10, "jit")      \
	X(GAP, 11, "gap")      \
	X(BEAM, 12, "beam")    \
	X(LUA, 13, "lua")

enum stackd_frame_kind {
#define STACKD__KIND(constant, value, name) STACKD_FRAME_##constant = (value),
	STACKD_FRAME_KINDS(STACKD__KIND)
#undef STACKD__KIND
};

/* Why something will never arrive: X(constant, value, name, meaning). */
#define STACKD_LOSS_CAUSES(X)                                                            \
	X(CLIENT_SLOW, 1, "client_slow", "the client did not read its ring fast enough") \
	X(DAEMON_MEMORY, 2, "daemon_memory", "the daemon reached a memory limit")        \
	X(DAEMON_GONE, 3, "daemon_gone", "the daemon stopped before it resolved the id") \
	X(TIMED_OUT, 4, "timed_out", "the client stopped waiting for the stack")

enum stackd_loss_cause {
#define STACKD__LOSS(constant, value, name, meaning) STACKD_LOSS_##constant = (value),
	STACKD_LOSS_CAUSES(STACKD__LOSS)
#undef STACKD__LOSS
};

enum stackd_loss_kind {
	STACKD_LOST_STACKS = 1,
	STACKD_LOST_EVENTS = 2,
};

#endif
