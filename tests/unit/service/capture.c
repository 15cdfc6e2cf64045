#include "tests/unit/service/capture.h"

#include <sys/mman.h>
#include <unistd.h>

static int real_stderr;

void capture_start(void)
{
	int file = memfd_create("stderr", MFD_CLOEXEC);

	real_stderr = dup(STDERR_FILENO);
	assert_int_equal(dup2(file, STDERR_FILENO), STDERR_FILENO);
	close(file);
}

const char *capture_stop(void)
{
	static char text[1 << 16];
	ssize_t size = pread(STDERR_FILENO, text, sizeof(text) - 1, 0);

	dup2(real_stderr, STDERR_FILENO);
	close(real_stderr);
	text[size < 0 ? 0 : size] = '\0';
	return text;
}

void assert_contains(const char *text, const char *part)
{
	if (!text || !strstr(text, part))
		fail_msg("<%s> is not in <%s>", part, text ?: "nothing");
}
