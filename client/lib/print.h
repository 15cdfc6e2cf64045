/* Stacks as text, for tools that need no format of their own. */
#pragma once

#include "client/lib/util.h"

/* What stackd_print() writes of one frame, without `before` and `after`. */
void print_frame(FILE *out, const struct stackd_frame *frame, bool details);
