/*
 * Samples merged the way pprof stores them: by process, labels and the addresses of their frames.
 * An id is a number in its table plus 1.
 *
 * Addresses are those in the ELF file, not those at run time. So a library is one mapping however
 * many processes load it, and profiles from different runs merge.
 */
#pragma once

#include "client/cli/output/format.h"

struct pprof_mapping {
	int path; /* here and below, text is a number in `strings` */
	int build_id;
};

struct pprof_function {
	int name;
	int file;
};

struct pprof_location {
	uint64_t address;
	int mapping_id;
	uint32_t line_count;
	struct pprof_line {
		int function_id;
		uint32_t line;
	} lines[];
};

/*
 * A sample's path has its location ids from the root, then a key and a text for each label, and
 * then these. What differs most often comes last, so that samples share the rest.
 */
enum {
	PPROF_LABEL_COUNT,
	PPROF_PID,
	PPROF_TID,
	PPROF_TRAILER,
};

struct pprof_tables {
	struct intern_table strings;
	struct intern_table mappings; /* each with a bool: whether any frame in it had a line */
	struct intern_table functions;
	struct intern_table locations;
	struct paths samples;
	int error; /* the first; the tables are then not to be written */
};

void pprof_tables_add(struct pprof_tables *tables, const struct writer *writer,
		      const struct sample *sample);

/* The number of `text`, which may be NULL. */
int pprof_string(struct pprof_tables *tables, const char *text);

void pprof_tables_free(struct pprof_tables *tables);
