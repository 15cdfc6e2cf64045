/* One format, and the stream that it writes to. That compresses, and counts the events that did not
 * get out. */
#pragma once

#include <zlib.h>

#include "client/cli/record/options.h"
#include "client/cli/record/output_file.h"

struct output {
	const struct format *format;
	struct writer writer;
	FILE *stream;
	char *buffer;
	struct output_file file;
	bool compresses;
	z_stream zlib;
	uint64_t taken, written; /* bytes, before compression */
	uint64_t ends[1024];	 /* of the samples since the last flush */
	size_t end_count;
	uint64_t unwritten; /* samples of a stream */
	int error;	    /* the first; nothing is written after it */
};

/* Checks that the output can be written, and changes nothing. `streams` if events come one by one.
 */
int output_open(struct output *output, struct output_option option, bool streams);

/* `writer` has all but the stream. */
int output_begin(struct output *output, const struct writer *writer);

/* After a failure these two do nothing. */
void output_add(struct output *output, const struct sample *sample);
void output_flush(struct output *output);

/*
 * Writes the rest and puts the result in its place, unless it has failed or there is an `error`,
 * which it reports. A reader that has gone away is no failure.
 */
int output_finish(struct output *output, uint64_t duration_ns, int error);

/* Without output_finish(), what was at the path stays. */
void output_close(struct output *output);
