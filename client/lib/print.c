/* Stacks as text: see print.h. */
#include "client/lib/print.h"

#include <inttypes.h>
#include <wchar.h>
#include <wctype.h>

#include "client/lib/sized.h"

/* The length of the character at `text`, or 0 if it has to be escaped. */
static size_t printable_length(const char *text)
{
	mbstate_t state = {0};
	wchar_t character;
	size_t length = mbrtowc(&character, text, strnlen(text, MB_CUR_MAX), &state);

	if (length > MB_CUR_MAX || character == L'\\' || character == L';' || !iswprint(character))
		return 0;
	return length;
}

static void print_name(FILE *out, const char *name)
{
	while (*name) {
		size_t length = printable_length(name);

		if (length)
			fwrite(name, 1, length, out);
		else
			fprintf(out, "\\x%02x", (unsigned char)*name);
		name += MAX(length, 1);
	}
}

void print_frame(FILE *out, const struct stackd_frame *frame, bool details)
{
	if (details)
		fprintf(out, "0x%016" PRIx64 " ", frame->ip);
	print_name(out, frame->function ? frame->function : "[unknown]");
	if (!details)
		return;
	if (frame->inlined)
		fputs(" [inlined]", out);
	else if (frame->function)
		fprintf(out, "+0x%" PRIx64, frame->offset);
	if (frame->module) {
		fputs(" (", out);
		print_name(out, frame->module);
		if (frame->address)
			fprintf(out, "+0x%" PRIx64, frame->address);
		fputc(')', out);
	}
	if (frame->file) {
		fputc(' ', out);
		print_name(out, frame->file);
		if (frame->line)
			fprintf(out, ":%" PRIu32, frame->line);
	}
}

int stackd_print(struct stackd *sd, long id, int timeout_ms, FILE *out,
		 const struct stackd_print_opts *opts)
{
	struct stackd_print_opts style = {0};
	const struct stackd_stack *stack;
	int err = copy_sized(&style, sizeof(style), opts, "stackd_print_opts");

	if (err)
		return err;
	if (!out)
		return fail(-EINVAL, "the stream is NULL");
	stack = stackd_lookup(sd, id, timeout_ms);
	if (!stack)
		return -errno;

	flockfile(out);
	for (size_t i = 0; i < stack->frame_count; i++) {
		size_t index = style.root_first ? stack->frame_count - 1 - i : i;

		fputs(style.before ? style.before : "\t", out);
		print_frame(out, stackd_stack_frame(stack, index), style.details);
		fputs(style.after ? style.after : "\n", out);
	}
	funlockfile(out);
	stackd_stack_put(stack);
	return ferror(out) ? fail(-EIO, "cannot write stack %ld: the stream has an error", id) : 0;
}
