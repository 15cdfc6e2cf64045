/* map_flood FILE COUNT: maps a file as code COUNT times, each at a new address, and unmaps it. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int fd = argc > 2 ? open(argv[1], O_RDONLY) : -1;

	for (long i = 0; fd >= 0 && i < strtol(argv[2], NULL, 10); i++) {
		void *at = mmap((void *)((1L << 40) + (i << 13)), 1, PROT_EXEC, MAP_PRIVATE, fd, 0);

		if (at == MAP_FAILED || munmap(at, 1) < 0)
			return 1;
		/* Slowly enough for the daemon to read every record. */
		if (i % 16 == 0)
			usleep(100);
	}
	return fd < 0 || raise(SIGSTOP);
}
