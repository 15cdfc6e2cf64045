/*
 * stackd-worker: parses the files of traced processes for the daemon, without privileges. It takes
 * descriptors and returns plain data, so a file that breaks it breaks nothing else.
 */
#include <fcntl.h>
#include <malloc.h>
#include <sys/socket.h>

#include "daemon/worker/cfi/compile.h"
#include "daemon/worker/runtimes/reader.h"
#include "daemon/worker/download.h"
#include "daemon/worker/elf/elf_description.h"
#include "daemon/worker/elf/elf_file.h"
#include "daemon/worker/file_identity.h"
#include "daemon/worker/follow_jit.h"
#include "daemon/worker/inspect.h"
#include "daemon/worker/naming.h"
#include "daemon/worker/read_jit.h"
#include "sandbox/sandbox.h"

/* Kept symbolizers may take this share of the memory limit. */
#define SYMBOLIZER_SHARE 4

_Static_assert(WORKER_SOCKET_FD == SANDBOX_REPLY_FD, "the filter must let replies through");

#ifdef STACKD_SANITIZE
/* The leak checker needs ptrace(), and a refused allocation is an answer like any other. */
const char *__asan_default_options(void)
{
	return "detect_leaks=0:allocator_may_return_null=1:symbolize=0:quarantine_size_mb=16";
}
#endif

static int write_all(const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = write(WORKER_SOCKET_FD, (const uint8_t *)data + done, size - done);

		if (n < 0)
			return -errno;
		done += (size_t)n;
	}
	return 0;
}

static int receive_request(struct worker_request *request, int fds[WORKER_FILE_COUNT])
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(WORKER_FILE_COUNT * sizeof(int))];
	} control = {0};
	struct iovec data = {request, sizeof(*request)};
	struct msghdr message = {.msg_iov = &data,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control)};
	const uint8_t *next = CMSG_DATA(&control.header);

	if (recvmsg(WORKER_SOCKET_FD, &message, MSG_WAITALL) != sizeof(*request) ||
	    (message.msg_flags & MSG_CTRUNC))
		return -EPIPE;
	for (int i = 0; i < WORKER_FILE_COUNT; i++) {
		fds[i] = -1;
		if (request->attached & (1U << i)) {
			memcpy(&fds[i], next, sizeof(int));
			next += sizeof(int);
		}
	}
	return 0;
}

static int receive_input(size_t size, struct buffer *input)
{
	if (array_reserve(&input->data, &input->capacity, size, 1) < 0)
		return -ENOMEM;
	input->size = size;
	return !size || recv(WORKER_SOCKET_FD, input->data, size, MSG_WAITALL) == (ssize_t)size
		       ? 0
		       : -EPIPE;
}

static int describe(int fd, struct worker_expectation *expected, struct buffer *out)
{
	struct worker_description description = {0};
	/* First, so that the check afterwards covers everything that was read. */
	int r = file_fingerprint(fd, expected->stamp.size, &description.fingerprint);

	expected->fingerprint = description.fingerprint;
	if (r == 0)
		r = elf_describe(fd, &description.elf);
	if (r == 0)
		r = readers_recognize(fd, &description.runtime);
	if (r < 0)
		return r;
	file_mapped_identity(fd, &description.mapped_device, &description.mapped_inode);
	return buffer_append(out, &description, sizeof(description));
}

static int parse(struct worker_request *request, const int fds[WORKER_FILE_COUNT],
		 struct cfi_stats *stats, struct buffer *out)
{
	switch (request->op) {
	case WORKER_DESCRIBE:
		return describe(fds[WORKER_FILE_MAIN], &request->expected, out);
	case WORKER_TABLE:
	case WORKER_DERIVED_TABLE:
		return readers_compile_table(fds[WORKER_FILE_MAIN],
					     request->op == WORKER_DERIVED_TABLE, out, stats);
	case WORKER_FULL_TABLE:
		return cfi_compile_full(fds[WORKER_FILE_MAIN], out);
	case WORKER_NAMES:
	case WORKER_LINES:
	case WORKER_CALLS:
		return naming_answer(request, fds, out, &stats->rows);
	default:
		return -EINVAL;
	}
}

/* Sets `*stamp` to the file's, and returns whether that is another. */
static bool stamp_moved(int fd, struct file_stamp *stamp)
{
	struct file_version now = {0};
	struct file_stamp before = *stamp;

	file_version_read(fd, &now);
	*stamp = now.stamp;
	return !file_stamp_may_match(&before, stamp);
}

static int answer_for_file(struct worker_request *request, const int fds[WORKER_FILE_COUNT],
			   struct cfi_stats *stats, struct buffer *out)
{
	struct file_stamp stamp = request->expected.stamp;
	uint64_t earlier = request->expected.fingerprint;
	CLEANUP(buffer_release) struct buffer again = {0};
	bool is_first = request->op == WORKER_DESCRIBE;
	int fd = fds[WORKER_FILE_MAIN], r;

	if (!is_first)
		stamp_moved(fd, &stamp);
	elf_file_take_read_failure();
	r = parse(request, fds, stats, out);
	/* What was kept for other files must not count against this one. */
	if (r == -ENOMEM && naming_free_memory()) {
		buffer_release(out);
		r = parse(request, fds, stats, out);
	}
	/* A write changes the stamp before the data, so one check after reading is enough. */
	if (stamp_moved(fd, &stamp)) {
		/* Only an earlier attempt can show what the file held when it was found. */
		if (is_first && request->expected.fingerprint != earlier) {
			stats->rows = request->expected.fingerprint;
			return -ESTALE;
		}
		/* It was only touched, or was half written and is now as before. */
		naming_free_memory();
		if (parse(request, fds, stats, &again) != r || again.size != out->size ||
		    (again.size && memcmp(again.data, out->data, again.size)))
			r = -EIO;
	}
	if (elf_file_take_read_failure()) {
		naming_free_memory();
		r = -EIO;
	}
	return file_check(fd, &request->expected) ?: r;
}

static int answer(struct worker_request *request, const int fds[WORKER_FILE_COUNT],
		  struct bytes input, struct cfi_stats *stats, struct buffer *out)
{
	switch (request->op) {
	case WORKER_DOWNLOAD:
		return download_debug_file(&request->build_id);
	case WORKER_FORGET:
		naming_keep_only(request->keep, ARRAY_SIZE(request->keep));
		return 0;
	case WORKER_INSPECT:
	case WORKER_ROSTER:
		return inspect_answer(request, fds, input, out);
	case WORKER_READ_JIT:
		return read_jit_answer(request, fds, input, out);
	case WORKER_FOLLOW_JIT:
		return follow_jit_answer(fds, input, out);
	case WORKER_CLOSE_STATE:
		inspect_close(request->state);
		read_jit_close(request->state);
		return 0;
	default:
		return answer_for_file(request, fds, stats, out);
	}
}

static bool is_frequent(enum worker_op op)
{
	return op == WORKER_NAMES || op == WORKER_LINES || op == WORKER_CALLS ||
	       op == WORKER_INSPECT || op == WORKER_READ_JIT || op == WORKER_FOLLOW_JIT;
}

static int serve_one(void)
{
	CLEANUP(buffer_release) struct buffer payload = {0};
	CLEANUP(buffer_release) struct buffer input = {0};
	struct worker_reply reply = {0};
	struct worker_request request;
	struct cfi_stats stats = {0};
	int fds[WORKER_FILE_COUNT];
	int r = receive_request(&request, fds) ?: receive_input(request.input_size, &input);

	if (r < 0)
		return r;
	reply.error =
		answer(&request, fds, (struct bytes){input.data, input.size}, &stats, &payload);
	if (!reply.error && payload.size > request.max_reply)
		reply.error = -ENOSPC;
	reply.rows = stats.rows;
	reply.size = reply.error ? 0 : payload.size;
	/* Before the reply, so that a close() that stalls counts against this request. */
	for (int i = 0; i < WORKER_FILE_COUNT; i++)
		closep(&fds[i]);
	r = write_all(&reply, sizeof(reply));
	if (r == 0)
		r = write_all(payload.data, reply.size);
	/* Parsing a file takes many times what is kept, and glibc would hold on to it all. */
	if (!is_frequent(request.op)) {
		buffer_release(&payload);
		malloc_trim(0);
	}
	return r;
}

/* Says why a step of the start has failed, if it has. The daemon puts the line into its log. */
static int step(int r, const char *what, const char *remedy)
{
	if (r < 0)
		fprintf(stderr, "it cannot %s (%s); %s\n", what, strerror(-r), remedy);
	return r;
}

static int drop_privileges(void)
{
	return step(sandbox_drop_privileges(), "change its user and give up its privileges",
		    "give stackd CAP_SETUID and CAP_SETGID");
}

/* When memory runs out, the kernel should kill a parser, which is replaced, and not the daemon. */
static bool go_first_when_out_of_memory(void)
{
	static const char most[] = "1000";
	CLEANUP(closep) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	return fd >= 0 && write(fd, most, strlen(most)) > 0;
}

static int become_parser(const char *memory_text)
{
	uint64_t memory = strtoull(memory_text, NULL, 10);
	int r = step(file_identity_prepare(), "open /proc/self/maps", "mount /proc");

	naming_set_limit(memory / SYMBOLIZER_SHARE);
	go_first_when_out_of_memory();
	if (r == 0)
		r = drop_privileges();
	if (r == 0)
		r = step(sandbox_limit_memory(memory), "limit its memory",
			 "allow prlimit64() in the seccomp filter");
	if (r < 0)
		return r;
	r = sandbox_filter_system_calls();
	return step(r, "install its seccomp filter",
		    r == -ENOMEM ? "raise --worker-memory"
				 : "use a kernel built with CONFIG_SECCOMP_FILTER=y, and allow "
				   "seccomp() in any filter that stackd runs under");
}

static int become_downloader(const char *cache_dir)
{
	int r = download_prepare(cache_dir);

	if (r == -ELIBACC || r == -ELIBBAD)
		return step(r, "load libdebuginfod.so.1", "install it, or unset debuginfod_urls");
	return step(r, "enter the cache for debug files",
		    "make $CACHE_DIRECTORY or "
		    "/var/cache/stackd writable")
		       ?: drop_privileges();
}

int main(int argc, char **argv)
{
	bool parser = argc == 3 && !strcmp(argv[1], WORKER_ROLE_PARSE);
	bool downloader = argc == 3 && !strcmp(argv[1], WORKER_ROLE_DOWNLOAD);
	struct worker_reply greeting = {0};

	if (!parser && !downloader) {
		fputs("stackd-worker is started by stackd, and of no use by itself.\n", stderr);
		return 2;
	}
	greeting.error =
		step(sandbox_detach(), "detach from the daemon",
		     "provide /dev/null, and allow setsid() and prctl() in the seccomp filter");
	if (!greeting.error)
		greeting.error = parser ? become_parser(argv[2]) : become_downloader(argv[2]);
	if (!greeting.error)
		sandbox_silence();
	if (write_all(&greeting, sizeof(greeting)) < 0 || greeting.error)
		return 1;
	while (serve_one() == 0)
		;
	return 0;
}
