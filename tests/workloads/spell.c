/* spell: for each line "FIRST COUNT REPEATS", takes those paths that often, then prints a line. */
#include <stdio.h>

#include "spell.h"

int main(void)
{
	volatile long number, round;
	long first, count, repeats;

	while (scanf("%ld %ld %ld", &first, &count, &repeats) == 3) {
		for (round = 0; round < repeats; round++)
			for (number = first; number < first + count; number++)
				path_take(number);
		puts("done");
		fflush(stdout);
	}
	return 0;
}
