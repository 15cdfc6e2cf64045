/* What each architecture's test_tls.c checks of a function that ends with the read. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>

#include "daemon/worker/runtimes/interpreter/machine_code.h"

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

static void expect(struct machine_function function, struct interpreter_tls expected)
{
	struct interpreter_tls found;

	assert_true(machine_find_tls(function, &found));
	assert_memory_equal(&found, &expected, sizeof(found));
	function.code.size--;
	assert_false(machine_find_tls(function, &found));
}
