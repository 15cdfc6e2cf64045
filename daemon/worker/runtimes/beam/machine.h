/* Finds what BPF needs in the emulator's machine code, since no release has headers for it. */
#pragma once

#include "bpf/runtimes/beam/layout.h"
#include "daemon/worker/runtimes/reader.h"

/* The functions that are read. Only the first two are exported by every release. */
enum beam_symbol {
	BEAM_GET_ATOM_LENGTH,
	BEAM_THREAD_TYPE,
	BEAM_LOOKUP_FUNCTION,
	BEAM_SYMBOLS,
};

/* What the recogniser has found by name or by content. */
struct beam_anchors {
	Elf64_Sym symbols[BEAM_SYMBOLS];
	/* What each kind of scheduler's thread would print if its loop returned. */
	uint64_t last_words[BEAM_SCHEDULER_KINDS];
};

/*
 * Returns whether all was found, and has the shape that BPF takes for granted. It then has added
 * the range of the dirty schedulers' loop to `info`. See arch/.
 */
bool beam_read_machine_code(const struct elf_file *file, const struct beam_anchors *anchors,
			    struct beam_info *out, struct runtime_info *info);
