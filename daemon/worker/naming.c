#include "daemon/worker/naming.h"

#include <malloc.h>
#include <utlist.h>

#include "daemon/worker/calls/calls.h"
#include "daemon/worker/runtimes/reader.h"
#include "daemon/worker/symbols/symbolizer.h"

struct kept {
	uint64_t id;
	struct symbolizer *symbolizer; /* NULL if its memory was needed */
	struct reader_names runtime;   /* comes and goes with the symbolizer */
	struct calls calls;	       /* the same */
	int fds[WORKER_FILE_COUNT];
	struct file_version versions[WORKER_FILE_COUNT]; /* from before the symbolizer read them */
	struct kept *prev, *next;
};

static struct kept *all_kept; /* the most recently used first */
static uint64_t memory_limit;

void naming_set_limit(uint64_t bytes)
{
	memory_limit = bytes;
}

static bool unload(struct kept *kept)
{
	reader_names_close(&kept->runtime);
	calls_release(&kept->calls);
	if (!kept->symbolizer)
		return false;
	symbolizer_free(TAKE_PTR(kept->symbolizer));
	return true;
}

void naming_keep_only(const uint64_t *ids, size_t count)
{
	struct kept *kept, *next;

	DL_FOREACH_SAFE(all_kept, kept, next) {
		size_t i = 0;

		while (i < count && ids[i] != kept->id)
			i++;
		if (i < count)
			continue;
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the list is not empty */
		DL_DELETE(all_kept, kept);
		unload(kept);
		for (int file = 0; file < WORKER_FILE_COUNT; file++)
			closep(&kept->fds[file]);
		free(kept);
	}
}

bool naming_free_memory(void)
{
	struct kept *kept;
	bool freed = false;

	DL_FOREACH(all_kept, kept)
		freed |= unload(kept);
	return freed;
}

/* The most recent one stays, whatever its size. */
static void enforce_limit(void)
{
	struct kept *kept;
	uint64_t total = 0;

	DL_FOREACH(all_kept, kept) {
		total += kept->symbolizer ? symbolizer_bytes(kept->symbolizer) : 0;
		total += kept->runtime.bytes + calls_bytes(&kept->calls);
		if (total > memory_limit && kept != all_kept)
			unload(kept);
	}
}

static bool debug_files_changed(const struct kept *kept)
{
	for (int i = WORKER_FILE_DEBUG; i < WORKER_FILE_COUNT; i++) {
		struct file_version now = {0};

		if (kept->fds[i] >= 0 && (file_version_read(kept->fds[i], &now) < 0 ||
					  !file_stamp_equal(&now.stamp, &kept->versions[i].stamp)))
			return true;
	}
	return false;
}

static int make_symbolizer(struct kept *kept)
{
	const struct symbolizer_files files = {
		.fd = kept->fds[WORKER_FILE_MAIN],
		.debug_fd = kept->fds[WORKER_FILE_DEBUG],
		.alt_fd = kept->fds[WORKER_FILE_ALT],
	};
	int r;

	unload(kept);
	for (int i = 0; i < WORKER_FILE_COUNT; i++)
		if (kept->fds[i] >= 0)
			file_version_read(kept->fds[i], &kept->versions[i]);
	r = reader_names_open(&kept->runtime, files.fd)
		    ?: symbolizer_new(&files, &kept->symbolizer);
	if (r == 0)
		calls_init(&kept->calls, symbolizer_symbols(kept->symbolizer));
	malloc_trim(0); /* what growing and sorting the index have left */
	return r;
}

static struct kept *find_or_add(uint64_t id, const int fds[WORKER_FILE_COUNT])
{
	struct kept *kept;

	DL_SEARCH_SCALAR(all_kept, kept, id, id);
	if (kept) {
		DL_DELETE(all_kept, kept);
	} else {
		kept = calloc(1, sizeof(*kept));
		if (!kept)
			return NULL;
		kept->id = id;
		for (int i = 0; i < WORKER_FILE_COUNT; i++)
			kept->fds[i] = fds[i] < 0 || i == WORKER_FILE_SPLIT ? -1 : dup(fds[i]);
	}
	DL_PREPEND(all_kept, kept);
	return kept;
}

static int append_wanted(struct buffer *out, const struct symbolizer_result *result)
{
	struct worker_split_wanted wanted = {.id = result->split_id};

	snprintf(wanted.path, sizeof(wanted.path), "%s", result->split_path);
	return buffer_append(out, &wanted, sizeof(wanted));
}

static int name_addresses(struct kept *kept, const struct worker_request *request, int split_fd,
			  struct buffer *out, uint64_t *unanswered)
{
	int r = 0;

	if (request->split_id)
		symbolizer_offer_split(kept->symbolizer, request->split_id, split_fd);
	for (uint32_t i = 0; r == 0 && i < request->address_count; i++) {
		bool lines = request->op == WORKER_LINES;
		bool lacks_cfi = false;
		struct reader_name name;

		if (!reader_names_find(&kept->runtime, request->addresses[i], lines, &name)) {
			name.kind = 0;
			name.is_wrapper = false;
			lacks_cfi = !code_map_has_cfi(&kept->calls.map, request->addresses[i]);
			r = symbolizer_find(kept->symbolizer, request->addresses[i], lines,
					    &name.result);
			if (r == 0 && name.result.split_id) {
				*unanswered = request->address_count - i;
				r = append_wanted(out, &name.result);
				break;
			}
		}
		if (r == 0)
			r = naming_append(out, &(struct object_names){name.result.function_start,
								      name.result.count,
								      name.result.symbols,
								      name.kind, name.is_wrapper,
								      NULL, lacks_cfi, false});
	}
	return r;
}

static int answer_questions(struct kept *kept, const struct worker_request *request,
			    struct buffer *out)
{
	int r = 0;

	for (uint32_t i = 0; r == 0 && i < request->address_count; i++) {
		struct call_answer answer = calls_answer(&kept->calls, &request->questions[i]);

		r = buffer_append(out, &answer, sizeof(answer));
	}
	return r;
}

int naming_answer(const struct worker_request *request, const int fds[WORKER_FILE_COUNT],
		  struct buffer *out, uint64_t *unanswered)
{
	struct kept *kept = find_or_add(request->symbolizer, fds);
	int r;

	if (!kept)
		return -ENOMEM;
	*unanswered = 0;
	/* A new symbolizer checks afresh that the debug files belong to the binary. */
	r = !kept->symbolizer || debug_files_changed(kept) ? make_symbolizer(kept) : 0;
	if (r == 0 && request->op == WORKER_CALLS)
		r = answer_questions(kept, request, out);
	else if (r == 0)
		r = name_addresses(kept, request, fds[WORKER_FILE_SPLIT], out, unanswered);
	if (debug_files_changed(kept))
		r = -EIO;
	if (r < 0)
		unload(kept);
	enforce_limit();
	return r;
}
