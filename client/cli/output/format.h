/*
 * Output formats. A command says what it measures, and hands samples to a format, which either
 * writes each at once or merges them and writes at the end. A new format is one file, and an entry
 * in the lists of choose.c.
 */
#pragma once

#include "client/cli/output/main_program.h"

#define MAX_COLUMNS PATH_SUMS

/* How every format for people marks what is not certain. The second takes stackd_end_name(). */
#define MARK_GUESSED "[guessed]"
#define MARK_INCOMPLETE "[incomplete: %s]"

enum unit {
	UNIT_COUNT,
	UNIT_NANOSECONDS,
	UNIT_BYTES,
};

struct column {
	const char *name; /* pprof's, where it has one: "samples", "cpu", "inuse_space" */
	enum unit unit;
};

/* What the values of a recording mean. */
struct measure {
	const char *title;			/* such as "CPU time" */
	struct column columns[MAX_COLUMNS];	/* up to the first without a name */
	const char *column_titles[MAX_COLUMNS]; /* where `title` does not fit */
	size_t main_column;			/* for formats that show only one */
	/* For what is sampled: one sample stands for `period` of `period_type`. Else zeroes. */
	struct column period_type;
	int64_t period;
	bool shows_zeroes;  /* a stack is of interest even if its main column is 0 */
	bool hides_tracing; /* the frames by which a tracepoint calls its programs */
};

/*
 * One event, or the total of many with one stack id in one process. Totals may repeat a stack, in
 * any order. Nothing in it need outlive the call that takes it. A format that merges samples
 * keeps them as paths (base/paths.h), so that its memory follows the distinct call tree.
 */
struct sample {
	const struct stackd_event *event; /* NULL for a total */
	const struct stack *stack;	  /* NULL if it was lost */
	size_t leaf;			  /* the first of its frames to show */
	int64_t values[MAX_COLUMNS];
	uint64_t lost_events; /* if `event` stands for so many that never came */
	uint32_t pid;	      /* 0 if unknown */
	uint32_t tid;	      /* the same; known if any writer is `by_thread` or `keeps_time` */
	uint64_t time_ns;     /* of its start; known if any format `keeps_time` */
	const char *comm;     /* NULL if unknown */
};

struct writer {
	FILE *out;
	const struct measure *measure;
	bool by_line;	      /* the user asked for lines, so those of one function stay apart */
	bool by_thread;	      /* the same for threads */
	uint64_t start_ns;    /* since 1970 */
	uint64_t started_ns;  /* the same moment by the clock of samples */
	uint64_t duration_ns; /* known by the time of `finish` */
	struct main_program program;
	void *state; /* the format's own; NULL at first */
};

struct format {
	const char *name;
	const char *endings[4]; /* of file names that imply it; the last is NULL */
	bool binary;
	bool keeps_time; /* so samples must not be added up before they come */
	int (*add)(struct writer *writer, const struct sample *sample);
	/* Optional, and the last call. Writes what was held back, and frees the state, also if it
	 * fails. */
	int (*finish)(struct writer *writer);
};

extern const struct format format_text, format_summary, format_json, format_folded, format_pprof,
	format_html, format_svg, format_speedscope;

/* What a command can offer if its samples are events, or totals. The default comes first. */
extern const struct format *const event_formats[];
extern const struct format *const total_formats[];

/*
 * Picks among the NULL-ended `formats`: by `name`, else by the ending of `path`, else the first.
 * Both strings may be NULL. Reports an unknown name, an ending that promises something else, or
 * binary output to a terminal, and then returns NULL.
 */
const struct format *format_choose(const struct format *const *formats, const char *name,
				   const char *path);

/* Whether `path`, which may be NULL, has an ending of one of them. */
bool format_is_implied(const struct format *const *formats, const char *path);

/* Whether what the format writes to `path`, which may be NULL, is to be gzipped. */
bool format_is_compressed(const struct format *format, const char *path);

/* The writer's state, which is `size` zeroes at first. NULL if memory ran out. */
void *writer_state(struct writer *writer, size_t size);

size_t column_count(const struct measure *measure);

/* As pprof spells it. */
const char *unit_name(enum unit unit);

/* A negative value is an error code, not an amount, and adds nothing. Sums stop at INT64_MAX. */
void add_value(int64_t *sum, int64_t value);
void add_values(int64_t *sums, const int64_t *values, const struct measure *measure);

/*
 * For names that no program parses back: as escape_text(), but a backslash stays, as in PHP's
 * namespaces. The second gives a string to free, or NULL.
 */
void write_readable(FILE *out, const char *text);
char *readable(const char *text);

/* The event's comm, which has no terminator if it fills its field. */
struct comm {
	char text[sizeof(((struct stackd_event *)0)->comm) + 1];
};

struct comm event_comm(const struct stackd_event *event);

/* The comm, followed by the thread's id if the writer keeps threads apart. It may be empty. */
struct thread_name {
	char text[sizeof(struct comm) + sizeof(" (4294967295)")];
};

struct thread_name thread_name(const struct writer *writer, const struct sample *sample);

/* Among the frames to show. NULL if there is none, or no stack. */
const struct stackd_frame *innermost_guess(const struct sample *sample);

/* The function, or else where the frame is. `reserved` is as for escape_text(). */
void write_frame_name(FILE *out, const struct stackd_frame *frame, const char *reserved);

/* " (FILE:LINE)", or as much of it as is known. */
void write_frame_source(FILE *out, const struct stackd_frame *frame, const char *reserved);

/* Parts of the formats text and json. An event's line stays open, and a NULL stack is a lost one.
 */
void write_text_stack(FILE *out, const struct stack *stack);
void write_json_event(FILE *out, const struct stackd_event *event, int64_t value);
void write_json_stack(FILE *out, const struct stack *stack, size_t leaf);

/* "KEY=VALUE". */
void write_label(FILE *out, const struct stackd_label *label, const char *reserved);
