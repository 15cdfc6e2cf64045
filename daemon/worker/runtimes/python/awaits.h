/*
 * Follows a suspended coroutine to what it awaits, and that to what it awaits in turn. See
 * Objects/genobject.c in CPython.
 *
 * The chain may run on at any time, and nothing in it counts its steps. So every word that the
 * result depends on is noted, and is compared with the process again afterwards.
 */
#pragma once

#include "daemon/worker/runtimes/python/heap.h"
#include "daemon/worker/runtimes/roster.h"

/* It starts as zeros but for `heap`. */
struct python_chain {
	struct python_heap *heap;
	struct buffer noted, frames;
	bool has_failed; /* a word could not be read or noted, or has changed */
};

enum python_chain_state {
	PYTHON_CHAIN_WHOLE,
	PYTHON_CHAIN_PARTIAL, /* it leads to something that may hide frames */
	PYTHON_CHAIN_RUNNING,
};

/* Forgets the frames and the noted words. */
void python_chain_reset(struct python_chain *chain);

/* Reads a number of up to 8 bytes, and notes it. */
uint64_t python_chain_note(struct python_chain *chain, uint64_t address, size_t size);

enum python_chain_state python_chain_follow(struct python_chain *chain, uint64_t coroutine);

/* Sets `has_failed` if a noted word differs from what the heap's recent reads give. */
void python_chain_compare(struct python_chain *chain, bool backwards);

void python_chain_load_code(struct python_chain *chain);

/* Gives the frames to the roster's last task. */
int python_chain_list(struct python_chain *chain, struct roster *roster);

void python_chain_release(struct python_chain *chain);
