/* Reads CPython's objects from a running process, from 3.13 on. */
#pragma once

#include "bpf/runtimes/python/layout.h"
#include "daemon/worker/runtimes/interpreter/store.h"
#include "daemon/worker/runtimes/memory.h"

/* What only the worker takes from the description. The last three are 0 before 3.14. */
struct python_heap_layout {
	uint32_t version; /* a PY_VERSION_HEX */
	uint32_t is_free_threaded;
	uint32_t interpreter_size, interpreter_modules;
	uint32_t type_size;
	uint32_t frame_stack, generator_frame, generator_state;
};

/* The `data` of the runtime info. BPF knows only its start. */
struct python_full_info {
	struct python_info shared;
	struct python_heap_layout heap;
};

_Static_assert(sizeof(struct python_full_info) <= RUNTIME_DATA_SIZE, "the info fits");

struct python_heap {
	struct python_layout layout;
	struct python_heap_layout more;
	uint64_t code_type;
	uint64_t header;	     /* the size of what every object starts with */
	const struct memory *memory; /* reads the process as it is now */
	struct memory_cache recent;  /* its users clear it */
	struct memory_cache types;   /* for what does not change */
	struct memory_pages pages;   /* of `recent` */
	struct interpreter_store codes;
};

#define PYTHON_WORD sizeof(uint64_t)
#define PYTHON_MAX_TYPE_NAME 128

static inline uint64_t python_word(struct python_heap *heap, uint64_t address)
{
	return memory_word(&heap->recent.memory, address);
}

static inline uint64_t python_type_of(struct python_heap *heap, uint64_t object)
{
	return python_word(heap, object + heap->layout.object_type);
}

/* Gives an empty name if it can't be read. */
void python_type_name(struct python_heap *heap, uint64_t type, char out[PYTHON_MAX_TYPE_NAME]);

/* Gives 0 for anything but a positive int of up to 60 bits. */
uint64_t python_number(struct python_heap *heap, uint64_t object);

/* A str as UTF-8, which the caller frees. Gives NULL for an empty one and for anything else. */
char *python_text(struct python_heap *heap, uint64_t object);

/* Puts a code object into `codes`. Returns its tag, or 0. */
uint64_t python_load_code(struct python_heap *heap, uint64_t code);

struct python_entry {
	uint64_t key, value;
};

/* Appends a dict's entries to `out`. Fails if it can't be read, or has grown meanwhile. */
bool python_dict_entries(struct python_heap *heap, uint64_t dict, struct buffer *out);

/* The same for the attributes of an instance of a class. */
bool python_attributes(struct python_heap *heap, uint64_t object, struct buffer *out);

/* The value among such entries whose key is this short ASCII text, or 0. */
uint64_t python_lookup(struct python_heap *heap, const struct buffer *entries, const char *name);
