/* Whenever memory runs out while libc's DWARF is being read, its names survive. */
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/unit/symbols/support.h"

enum outcome {
	WITH_LINES = 10,
	WITHOUT_LINES,
	NAME_LOST,
};

/* Looks at all of libc, and last at malloc(). */
static enum outcome look_up_within(uint64_t limit, struct subject *subject, uint64_t malloc_address)
{
	const struct symbolizer_result *result = &subject->result;
	const char *name;

	setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
	for (uint64_t address = 0; address < 2 * MIB; address += 2 * KIB)
		if (symbolizer_find(subject->symbolizer, address, true, &subject->result) < 0)
			return NAME_LOST;
	symbolizer_find(subject->symbolizer, malloc_address, true, &subject->result);
	name = result->symbols[result->count - 1].function;
	if (!name || strcmp(name, "malloc") != 0)
		return NAME_LOST;
	return result->symbols[0].line ? WITH_LINES : WITHOUT_LINES;
}

static void lines_are_given_up_before_names(void **state)
{
	CLEANUP(freep) char *debug_path = libc_debug_file();
	SUBJECT subject = subject_open(run("printf %%s " LIBC), debug_path, NULL);
	uint64_t address = address_of(debug_path, "malloc");
	uint64_t used = strtoull(run("cat /proc/%d/statm", getpid()), NULL, 10) * getpagesize();
	int status = 0;

	(void)state;
	for (uint64_t room = MIB; WEXITSTATUS(status) != WITH_LINES; room += 2 * MIB) {
		pid_t child = fork();

		if (child == 0)
			_exit(look_up_within(used + room, &subject, address));
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_true(WIFEXITED(status));
		assert_in_range(WEXITSTATUS(status), room == MIB ? WITHOUT_LINES : WITH_LINES,
				WITHOUT_LINES);
		assert_true(room < 256 * MIB);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(lines_are_given_up_before_names)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
