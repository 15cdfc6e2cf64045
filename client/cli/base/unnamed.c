#include "client/cli/base/unnamed.h"

#include "client/cli/base/message.h"

#define MAX_FILES 4096
#define FILES_SHOWN 3
#define NOTABLE_PERCENT 10

/* glibc's stripped start-up code leaves so many in every stack, and nobody misses them. */
#define USUAL_AT_ROOT 2

void unnamed_add(struct unnamed *unnamed, const struct stackd_stack *stack)
{
	for (size_t i = 0; i < stack->frame_count; i++) {
		const struct stackd_frame *frame = stackd_stack_frame(stack, i);
		int file;

		unnamed->frames += frame->kind != STACKD_FRAME_KERNEL;
		if (frame->function || frame->kind != STACKD_FRAME_NATIVE || !frame->module ||
		    *frame->module != '/' || unnamed->files.count == MAX_FILES ||
		    (stack->frame_count - i <= USUAL_AT_ROOT + 1 &&
		     strstr(frame->module, "/libc.so")))
			continue;
		file = intern_string(&unnamed->files, frame->module);
		if (file >= 0)
			++*(uint64_t *)intern_value(&unnamed->files, file);
	}
}

static uint64_t *count_of(const struct unnamed *unnamed, int file)
{
	return intern_value(&unnamed->files, file);
}

/* Gives the file with the most, and clears its count. NULL if none is left. */
static const char *take_worst(struct unnamed *unnamed)
{
	int worst = 0;

	for (int i = 0; i < unnamed->files.count; i++)
		worst = *count_of(unnamed, i) > *count_of(unnamed, worst) ? i : worst;
	return TAKE(*count_of(unnamed, worst), 0) ? intern_key(&unnamed->files, worst) : NULL;
}

void unnamed_say(struct unnamed *unnamed, bool is_private)
{
	char list[FILES_SHOWN * 200] = "";
	uint64_t count = 0;
	const char *path;

	for (int i = 0; i < unnamed->files.count; i++)
		count += *count_of(unnamed, i);
	if (!count || 100 * count < NOTABLE_PERCENT * unnamed->frames)
		return;
	for (int i = 0; i < FILES_SHOWN && (path = take_worst(unnamed)); i++)
		snprintf(list + strlen(list), sizeof(list) - strlen(list), "%s%.190s",
			 i ? ", " : "", path);
	say("%.0f%% of the frames have no name, most of them in %s; install the debug symbols "
	    "(PACKAGE-dbgsym or -debuginfo), give --debug-dir, or name a debuginfod server in %s",
	    100 * (double)count / (double)unnamed->frames, list,
	    is_private ? "$DEBUGINFOD_URLS" : "the daemon's debuginfod_urls");
}

void unnamed_free(struct unnamed *unnamed)
{
	intern_free(&unnamed->files);
}
