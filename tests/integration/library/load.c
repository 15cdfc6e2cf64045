/*
 * library_load OBJECT STEPS PROGRAM...: opens the object with just these programs, takes the steps
 * (p: prepare, l: load, c: connect, b: bind), and prints for each "ok" or why it failed.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include <stackd/stackd.h>

static const char *take_step(char step, struct stackd **sd, struct bpf_object *obj)
{
	int error;

	if (step == 'l')
		return bpf_object__load(obj) ? "refused" : "ok";
	if (step == 'c')
		error = !(*sd = stackd_connect(NULL));
	else
		error = step == 'p' ? stackd_prepare(obj) : stackd_bind(*sd, obj);
	return error ? stackd_last_error() : "ok";
}

int main(int argc, char **argv)
{
	struct bpf_object *obj = argc > 3 ? bpf_object__open(argv[1]) : NULL;
	struct bpf_program *program;
	struct stackd *sd = NULL;

	if (!obj)
		errx(2, "usage: library_load OBJECT STEPS PROGRAM...");
	bpf_object__for_each_program(program, obj)
		bpf_program__set_autoload(program, false);
	for (int i = 3; i < argc; i++)
		bpf_program__set_autoload(bpf_object__find_program_by_name(obj, argv[i]), true);
	for (const char *step = argv[2]; *step; step++)
		puts(take_step(*step, &sd, obj));
	stackd_close(sd);
	bpf_object__close(obj);
	return 0;
}
