/* Lists how a function uses memory, in the order of its instructions. Branches are not followed. */
#pragma once

#include "daemon/worker/elf/elf_file.h"

#define USES_MAX 512

enum use_kind {
	USE_LOAD,
	USE_STORE,
	USE_ADDRESS, /* one is computed, or is an immediate */
	USE_CALL,
};

/* Registers are numbered from 1, and 0 is none. */
struct use {
	enum use_kind kind;
	unsigned size;	 /* in bytes */
	unsigned base;	 /* 0 also if there is an index */
	int64_t offset;	 /* from the base */
	uint64_t global; /* the address in the file, if it is known */
	uint64_t next;	 /* the address of the next instruction */
	/* The uses that gave the base its value, and the register that is stored. May be NULL. */
	const struct use *base_from, *value_from;
};

struct uses {
	struct use list[USES_MAX];
	size_t count;
	uint64_t start, size; /* of the function */
	uint64_t fp_offset;   /* from rsp to rbp after the prologue, if that sets rbp */
	uint64_t shifts;      /* a bit for each constant by which something is shifted left */
};

#define FOR_EACH_USE(use, uses) \
	for (const struct use *use = (uses)->list; use < (uses)->list + (uses)->count; use++)

/* For the function around an address. The list is empty if there is none. */
void uses_list(const struct elf_file *file, uint64_t address, struct uses *out);
