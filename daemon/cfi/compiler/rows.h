/* The front end of both compilers: every row of a file's CFI, in ascending order of address. */
#pragma once

#include "daemon/cfi/compiler/image.h"
#include "daemon/cfi/row.h"

/* Returns 0 or a negative errno. Ranges are disjoint, not empty, and in an executable segment. */
typedef int (*row_visitor)(void *ctx, uint64_t start, uint64_t end, const struct cfi_row *row);

int rows_visit(struct image *image, row_visitor visit, void *ctx);
