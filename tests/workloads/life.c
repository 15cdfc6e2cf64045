/*
 * life STEP...: does the steps in order. Events come from main -> leaf, or main -> entry of a
 * build of plugin.c.
 *
 *	hold		stop
 *	event
 *	fork		the child does the next step and exits, and the parent waits for it
 *	exec ARG...
 *	open PATH	dlopen()
 *	call		the library's entry()
 *	close		dlclose()
 *	move		mremap() the library's code to a free address
 *	cover		the same, onto the code of the library that was opened before it
 *	chroot PATH
 *	repeat COUNT	do all the following steps COUNT times
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "event.h"

#define PAGE ((size_t)getpagesize())

static void *library;
static char *entry, *former_entry;

FRAME static void leaf(long tag)
{
	event(tag);
}

static char *page_of(char *address)
{
	return address - (uintptr_t)address % PAGE;
}

static void open_library(const char *path)
{
	library = dlopen(path, RTLD_NOW);
	if (!library)
		errx(1, "%s", dlerror());
	former_entry = entry;
	entry = dlsym(library, "entry");
}

static void move_code(char *to)
{
	if (mremap(page_of(entry), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to) != to)
		err(1, "mremap");
	entry = to + (entry - page_of(entry));
}

/* Returns the last word that the step used. */
static char **change(char **step)
{
	if (!strcmp(*step, "hold"))
		(void)raise(SIGSTOP);
	else if (!strcmp(*step, "open"))
		open_library(*++step);
	else if (!strcmp(*step, "close"))
		dlclose(library);
	else if (!strcmp(*step, "move"))
		move_code(mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	else if (!strcmp(*step, "cover"))
		move_code(page_of(former_entry));
	else if (!strcmp(*step, "exec"))
		err(execv(step[1], step + 1), "%s", step[1]);
	else if (strcmp(*step, "chroot") != 0 || chroot(*++step) < 0)
		err(1, "%s", *step);
	return step;
}

int main(int argc, char **argv)
{
	char **step = argv + 1, **loop = NULL, **last = argv + argc;
	long rounds = 1, tag = 0;

	for (; step < last; step++) {
		if (!strcmp(*step, "event")) {
			leaf(tag++);
		} else if (!strcmp(*step, "call")) {
			((void (*)(long))entry)(tag++);
		} else if (!strcmp(*step, "repeat")) {
			rounds = strtol(*++step, NULL, 10);
			loop = step;
		} else if (strcmp(*step, "fork") != 0) {
			step = change(step);
		} else if (fork()) {
			wait(NULL);
			step++;
		} else {
			last = step + 2;
			rounds = 1;
		}
		if (step + 1 == last && --rounds)
			step = loop;
	}
	/* The destructors of a library that was moved are not where the loader left them. */
	_exit(0);
}
