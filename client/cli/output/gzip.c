#include "client/cli/output/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "client/cli/base/util.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define MEMORY_LEVEL 8 /* zlib's default */

struct gzip {
	FILE *out;
	z_stream stream;
};

static void run_deflate(struct gzip *gzip, int flush)
{
	uint8_t chunk[16 * KIB];

	do {
		gzip->stream.next_out = chunk;
		gzip->stream.avail_out = sizeof(chunk);
		deflate(&gzip->stream, flush);
		fwrite(chunk, 1, sizeof(chunk) - gzip->stream.avail_out, gzip->out);
	} while (!gzip->stream.avail_out);
}

static ssize_t gzip_write(void *cookie, const char *data, size_t size)
{
	struct gzip *gzip = cookie;

	gzip->stream.next_in = (const uint8_t *)data;
	gzip->stream.avail_in = size;
	run_deflate(gzip, Z_NO_FLUSH);
	return (ssize_t)size;
}

static int gzip_close(void *cookie)
{
	struct gzip *gzip = cookie;

	run_deflate(gzip, Z_FINISH);
	deflateEnd(&gzip->stream);
	free(gzip);
	return 0;
}

FILE *gzip_open(FILE *out)
{
	struct gzip *gzip = calloc(1, sizeof(*gzip));
	FILE *stream = NULL;

	if (!gzip)
		return NULL;
	gzip->out = out;
	if (deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) == Z_OK)
		stream = fopencookie(
			gzip, "w",
			(cookie_io_functions_t){.write = gzip_write, .close = gzip_close});
	if (!stream) {
		deflateEnd(&gzip->stream);
		free(gzip);
	}
	return stream;
}
