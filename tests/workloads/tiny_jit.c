/*
 * A JIT that does as it is told, a command a line, and answers each with a line. Its code is slots
 * of 256 bytes from CODE on. What it says of them, in a map or a dump, is up to the commands.
 *
 *	memory anonymous|memfd	maps the slots
 *	emit SLOT VARIANT	writes a function that calls the next one of a chain
 *	call SLOT...		calls those functions, outermost first, and from the last getpgid()
 *	spin SLOT...		the same without the system call, until it is killed
 *	append PATH HEX		adds bytes to a file; a %d in the path is the pid
 *	announce PATH		maps a file as executable
 *	user UID		becomes that user
 *	fork			goes on in a child
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "machine.h"
#include "workload.h"

#define CODE ((uint8_t *)0x70000000)
#define SLOT_SIZE 256
#define CODE_SIZE 65536
#define MAX_CHAIN 16

typedef void (*link_function)(void *rest);

static uint8_t *writable;

static long number(void)
{
	return strtol(strtok(NULL, " \n"), NULL, 0);
}

static int open_named(int flags)
{
	const char *pattern = strtok(NULL, " \n"), *mark = strstr(pattern, "%d");
	char path[4096];
	int fd;

	if (mark)
		snprintf(path, sizeof(path), "%.*s%d%s", (int)(mark - pattern), pattern, getpid(),
			 mark + 2);
	fd = open(mark ? path : pattern, flags | O_CREAT, 0644);
	if (fd < 0)
		err(1, "%s", pattern);
	return fd;
}

static void map_memory(void)
{
	int fd = strcmp(strtok(NULL, " \n"), "memfd") == 0 ? memfd_create("code", 0) : -1;

	if (fd < 0) {
		writable = mmap(CODE, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	} else if (ftruncate(fd, CODE_SIZE) == 0 && mmap(CODE, CODE_SIZE, PROT_READ | PROT_EXEC,
							 MAP_SHARED | MAP_FIXED, fd, 0) == CODE) {
		writable = mmap(NULL, CODE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	}
	if (!writable || writable == MAP_FAILED)
		err(1, "mmap");
}

static void emit(void)
{
	long slot = number();
	uint8_t variant = number();
	char *code = (char *)CODE + slot * SLOT_SIZE;

	memcpy(writable + slot * SLOT_SIZE, LINK_CODE(variant), sizeof(LINK_CODE(0)));
	__builtin___clear_cache(code, code + SLOT_SIZE);
}

FRAME static void leaf(void *rest __attribute__((unused)))
{
	getpgid(0);
	KEEP_FRAME();
}

FRAME static void idle(void *rest __attribute__((unused)))
{
	KEEP_FRAME();
}

FRAME static void enter(link_function last)
{
	link_function chain[MAX_CHAIN + 1];
	int count = 0;

	for (const char *word; count < MAX_CHAIN && (word = strtok(NULL, " \n"));)
		chain[count++] = (link_function)(CODE + strtol(word, NULL, 0) * SLOT_SIZE);
	chain[count] = last;
	do
		chain[0](&chain[1]);
	while (last == idle);
	KEEP_FRAME();
}

static void append(void)
{
	FILE *file = fdopen(open_named(O_WRONLY | O_APPEND), "a");

	for (const char *hex = strtok(NULL, " \n"); hex && hex[0] && hex[1]; hex += 2)
		fputc((int)strtol((char[]){hex[0], hex[1], 0}, NULL, 16), file);
	if (fclose(file))
		err(1, "write");
}

static void announce(void)
{
	if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open_named(O_RDONLY), 0) ==
	    MAP_FAILED)
		err(1, "mmap");
}

static void become_user(void)
{
	if (setuid((uid_t)number()))
		err(1, "setuid");
}

static void go_on_in_child(void)
{
	if (fork())
		_exit(wait(NULL) < 0);
}

int main(void)
{
	static char line[65536];

	while (fgets(line, sizeof(line), stdin)) {
		const char *command = strtok(line, " \n");

		if (!strcmp(command, "memory"))
			map_memory();
		else if (!strcmp(command, "emit"))
			emit();
		else if (!strcmp(command, "call") || !strcmp(command, "spin"))
			enter(*command == 'c' ? leaf : idle);
		else if (!strcmp(command, "append"))
			append();
		else if (!strcmp(command, "announce"))
			announce();
		else if (!strcmp(command, "user"))
			become_user();
		else if (!strcmp(command, "fork"))
			go_on_in_child();
		else
			errx(1, "unknown command %s", command);
		printf("%d\n", getpid());
		fflush(stdout);
	}
	return 0;
}
