/* crowd COUNT: starts COUNT copies of itself, each by an exec, and says so once all are waiting. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	int started[2];
	char byte;

	if (count && pipe(started) == 0) {
		for (long i = 0; i < count; i++) {
			if (!fork() && dup2(started[1], STDOUT_FILENO) >= 0)
				_exit(execl(argv[0], argv[0], NULL));
			if (read(started[0], &byte, 1) != 1)
				return 1;
		}
	}
	if (write(STDOUT_FILENO, "\n", 1) == 1)
		pause();
	return 1;
}
