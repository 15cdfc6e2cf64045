/* A stopped child as the host walker sees it: its memory, and the tables of what it has mapped. */
#pragma once

#include "daemon/unwind/host_walk.h"
#include "tests/unit/cfi/support.h"

struct process;

struct process *process_open(pid_t pid);
void process_close(struct process *process);

/* Call these after the child has run, and after it may have changed its mappings. */
void process_forget_memory(struct process *process);
void process_read_mappings(struct process *process);

struct host_source process_source(struct process *process);
uint64_t process_word(struct process *process, uint64_t address);

/* The compact rule for a run-time address, and whether the file's CFI covers that address. */
struct unwind_rule process_rule(struct process *process, uint64_t pc);
bool process_has_cfi(struct process *process, uint64_t pc);

/* Prints the file and ELF address of a pc. */
void process_describe(struct process *process, uint64_t pc);
