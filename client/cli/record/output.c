#include "client/cli/record/output.h"

#include <stdio_ext.h>

#include "client/cli/base/message.h"

/* Writes end between samples, so that the command's own output doesn't land inside one. */
#define BUFFER_SIZE MIB
#define FLUSH_SIZE (32 * KIB)

#define GZIP_WINDOW (MAX_WBITS + 16)

static size_t write_out(struct output *output, const void *data, size_t size)
{
	size_t done = output->error || !size ? 0 : output_file_write(&output->file, data, size);

	if (done < size && !output->error)
		output->error = -errno;
	return done;
}

static void write_compressed(struct output *output, const char *data, size_t size, int flush)
{
	static Bytef buffer[64 * KIB];
	z_stream *zlib = &output->zlib;

	zlib->next_in = (Bytef *)data;
	zlib->avail_in = size;
	do {
		zlib->next_out = buffer;
		zlib->avail_out = sizeof(buffer);
		deflate(zlib, flush);
		write_out(output, buffer, sizeof(buffer) - zlib->avail_out);
	} while (!zlib->avail_out);
}

static ssize_t take(void *cookie, const char *data, size_t size)
{
	struct output *output = cookie;

	output->taken += size;
	if (!output->compresses) {
		output->written += write_out(output, data, size);
	} else if (!output->error) {
		write_compressed(output, data, size,
				 output->file.streams ? Z_SYNC_FLUSH : Z_NO_FLUSH);
		output->written += output->error ? 0 : size;
	}
	return (ssize_t)size;
}

int output_open(struct output *output, struct output_option option, bool streams)
{
	output->format = option.format;
	output->compresses = format_is_compressed(option.format, option.path);
	if (output->compresses && deflateInit2(&output->zlib, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW,
					       MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return fail_memory();
	return output_file_open(&output->file, option.path, streams && !option.format->finish);
}

int output_begin(struct output *output, const struct writer *writer)
{
	int r = output_file_begin(&output->file);

	if (r < 0)
		return r;
	output->stream = fopencookie(output, "w", (cookie_io_functions_t){.write = take});
	output->buffer = malloc(BUFFER_SIZE);
	if (!output->stream || !output->buffer)
		return fail_memory();
	output->writer = *writer;
	output->writer.out = output->stream;
	setvbuf(output->stream, output->buffer, _IOFBF, BUFFER_SIZE);
	__fsetlocking(output->stream, FSETLOCKING_BYCALLER);
	return 0;
}

void output_flush(struct output *output)
{
	uint64_t whole = output->written;
	bool had_failed = output->error;

	fflush(output->stream);
	for (size_t i = 0; i < output->end_count; i++) {
		if (output->ends[i] > output->written)
			output->unwritten++;
		else
			whole = output->ends[i];
	}
	output->end_count = 0;
	if (output->error && !had_failed && output->file.streams && !output->compresses)
		output_file_unwrite(&output->file, output->written - whole);
}

void output_add(struct output *output, const struct sample *sample)
{
	size_t pending;
	int r;

	if (output->error) {
		output->unwritten += output->file.streams;
		return;
	}
	r = output->format->add(&output->writer, sample);
	output->error = output->error ?: r;
	pending = __fpending(output->stream);
	if (output->file.streams)
		output->ends[output->end_count++] = output->taken + pending;
	if (pending >= FLUSH_SIZE || output->end_count == ARRAY_SIZE(output->ends))
		output_flush(output);
}

int output_finish(struct output *output, uint64_t duration_ns, int error)
{
	int r;

	output->writer.duration_ns = duration_ns;
	r = output->format->finish ? output->format->finish(&output->writer) : 0;
	output_flush(output);
	if (output->compresses)
		write_compressed(output, NULL, 0, Z_FINISH);
	error = error ?: output->error ?: r;
	if (error == -EPIPE)
		return 0;
	return error ? output_file_fail(&output->file, error) : output_file_commit(&output->file);
}

void output_close(struct output *output)
{
	if (output->stream)
		fclose(TAKE_PTR(output->stream));
	free(TAKE_PTR(output->buffer));
	if (TAKE(output->compresses, false))
		deflateEnd(&output->zlib);
	output_file_close(&output->file);
}
