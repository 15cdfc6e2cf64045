#include "daemon/worker/runtimes/v8/url.h"

#include <ctype.h>
#include <sys/param.h>

#include "daemon/base/bytes.h"

#define FILE_URL "file://"

static bool has_scheme(const char *url)
{
	size_t length = strcspn(url, ":/");

	return length && url[length] == ':';
}

static void append_decoded(char path[PATH_MAX], size_t length, const char *url)
{
	for (; !strchr("?#", *url) && length < PATH_MAX - 1; url++) {
		path[length++] = *url;
		if (*url == '%' && isxdigit((uint8_t)url[1]) && isxdigit((uint8_t)url[2])) {
			path[length - 1] = (char)strtoul((char[]){url[1], url[2], 0}, NULL, 16);
			url += 2;
		}
	}
	path[length] = '\0';
}

/* As in a URL, `..` goes by the text, and not by where links lead. */
static void remove_dots(char *path)
{
	char *to = path;

	for (const char *from = path; *from;) {
		size_t length = strcspn(from + 1, "/") + 1;

		if (length == 3 && starts_with(from, "/.."))
			to = memrchr(path, '/', to - path) ?: path;
		else if (length != 2 || !starts_with(from, "/."))
			to = (char *)memmove(to, from, length) + length;
		from += length;
	}
	*to = '\0';
}

const char *url_resolve(const char *base, const char *url, char out[PATH_MAX])
{
	size_t length = 0;

	if (starts_with(url, FILE_URL)) {
		url += strlen(FILE_URL);
	} else if (has_scheme(url) || *base != '/') {
		return url;
	} else if (*url != '/') {
		length = MIN(strrchr(base, '/') + 1 - base, PATH_MAX - 1);
		memcpy(out, base, length);
	}
	append_decoded(out, length, url);
	remove_dots(out);
	return out;
}

const char *url_script_path(const char *name, char out[PATH_MAX])
{
	return url_resolve("", name, out);
}
