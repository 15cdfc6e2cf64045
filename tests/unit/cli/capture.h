/* Collects what the code under test writes, to compare it with the expected text. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>

#include "client/cli/base/util.h"

#include <cmocka.h>

/* Runs `statement`, which writes to `out`. */
#define assert_writes(expected, statement)                   \
	do {                                                 \
		CLEANUP(freep) char *written = NULL;         \
		size_t size;                                 \
		FILE *out = open_memstream(&written, &size); \
                                                             \
		statement;                                   \
		fclose(out);                                 \
		assert_string_equal(written, expected);      \
	} while (0)
