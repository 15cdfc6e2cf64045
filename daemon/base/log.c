#include "daemon/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void log_set_level(int level)
{
	(void)level;
}

int log_write(int level, int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fprintf(stderr, " [%d %s]\n", level, error ? strerror(-error) : "");
	return error;
}
