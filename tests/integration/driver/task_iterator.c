/* task_iterator SOCKET PID: prints each thread's id and functions, by an iterator of its own. */
#include <bpf/bpf.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <stackd/stackd.h>

#include "task_iterator.skel.h"

static int open_iterator(const struct bpf_program *program, const char *pid)
{
	union bpf_iter_link_info process = {.task.pid = strtoul(pid, NULL, 10)};
	LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &process,
		    .link_info_len = sizeof(process));
	struct bpf_link *link = bpf_program__attach_iter(program, &options);

	return link ? bpf_iter_create(bpf_link__fd(link)) : -1;
}

int main(int argc, char **argv)
{
	const struct stackd_print_opts words = {.sz = sizeof(words), .before = " ", .after = ""};
	struct task_iterator_bpf *object = task_iterator_bpf__open_and_load();
	struct stackd *sd;
	int iterator, ids[2];
	ssize_t size;

	if (argc != 3 || !object)
		errx(2, "cannot load the iterator");
	sd = stackd_connect(
		&(struct stackd_opts){.sz = sizeof(struct stackd_opts), .socket_path = argv[1]});
	if (!sd || stackd_bind(sd, object->obj))
		errx(1, "%s", stackd_last_error());
	iterator = open_iterator(object->progs.on_task, argv[2]);
	while ((size = read(iterator, ids, sizeof(ids)))) {
		if (size < 0 && errno == EAGAIN)
			continue;
		if (size < 0)
			err(1, "cannot read the iterator");
		printf("%d", ids[0]);
		if (stackd_print(sd, ids[1], -1, stdout, &words))
			errx(1, "thread %d has the id %d", ids[0], ids[1]);
		putchar('\n');
	}
	return 0;
}
