/* cmocka, and a way to see what the code under test logs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

void capture_start(void);

/* Restores stderr and returns what was written to it, which lasts until the next call. */
const char *capture_stop(void);

void assert_contains(const char *text, const char *part);
