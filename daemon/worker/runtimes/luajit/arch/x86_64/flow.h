/*
 * Follows the interpreter's base and pc through its code, from every entry along every jump. See
 * src/vm_x64.dasc in LuaJIT, whose BASE is rdx, PC rbx, RA rcx and RB rbp.
 */
#pragma once

#include "daemon/worker/runtimes/luajit/arch/x86_64/listing.h"

/* What holds before an instruction. */
struct luajit_facts {
	uint8_t registers[TRACKED]; /* each of these three is an enum value of flow.c */
	uint8_t saved_base;	    /* in the coroutine */
	uint8_t saved_pc;	    /* in the C frame */
	uint8_t part;		    /* an enum part of flow.c */
	bool is_reached;
	bool has_saved_rbx;
	bool has_saved_fp;
	bool is_below_trace;
	int32_t depth; /* from sp to the CFA */
};

/* Returns an array with the facts for each instruction, or NULL if out of memory. */
struct luajit_facts *luajit_follow(const struct luajit_listing *listing);

/* The place at an instruction, and while a call that it makes is running. */
uint8_t luajit_place_at(const struct luajit_facts *facts);
uint8_t luajit_place_in_call(const struct luajit_listing *listing, size_t index,
			     const struct luajit_facts *facts);
