#include "client/cli/base/message.h"

#include <bpf/libbpf.h>
#include <stdarg.h>

#include "client/cli/base/escape.h"

void say(const char *format, ...)
{
	char text[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fputs("stackctl: ", stderr);
	escape_text(stderr, text, "");
	fputc('\n', stderr);
}

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

void message_set_verbose(bool verbose)
{
	libbpf_set_print(verbose ? print_libbpf : NULL);
}

int finish_stdout(int status)
{
	if (fflush(stdout) || ferror(stdout))
		return fail(EXIT_FAILURE, "can't write the output: %m");
	return status;
}
