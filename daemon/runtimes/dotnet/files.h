/*
 * Loads assemblies and their PDBs, opening them as the process would. Processes that have the same
 * file share one copy, and all copies together are capped. Loading blocks: for job threads.
 */
#pragma once

#include "daemon/runtimes/dotnet/assembly.h"
#include "daemon/runtimes/inspector.h"

struct assembly_place {
	const char *path; /* empty if it has no file */
	uint64_t image;
	uint64_t stamp;
};

struct loaded_pdb {
	struct metadata metadata;
	struct buffer bytes;
};

/* From the file if that is still the one that the process loaded, or else from its memory. */
const struct assembly *assembly_load(const struct inspected_process *process,
				     const struct memory *memory,
				     const struct assembly_place *place);

/* The one beside the assembly, or else the one within it. */
struct loaded_pdb *pdb_load(const struct inspected_process *process, const char *assembly_path,
			    const struct assembly *assembly);

/* Both take NULL, and are for any thread. */
void assembly_unload(const struct assembly *assembly);
void pdb_unload(struct loaded_pdb *pdb);
