/*
 * For each byte N of its input, calls leaf(N) from under N + 1 calls of descend(), and then echoes
 * the byte. So a test knows every stack from this source.
 */
#include <unistd.h>

void leaf(long depth);
void descend(long depth, long left);

__attribute__((noinline)) void leaf(long depth)
{
	__asm__ volatile("nop" : : "r"(depth) : "memory");
}

/* NOLINTNEXTLINE(misc-no-recursion): the recursion is what the tests look at. */
__attribute__((noinline)) void descend(long depth, long left)
{
	if (left > 0)
		descend(depth, left - 1);
	else
		leaf(depth);
	__asm__ volatile("" : : : "memory");
}

int main(void)
{
	/* Through a pointer, so that the compiler neither clones nor unrolls it. */
	void (*volatile start)(long, long) = descend;
	unsigned char depth;

	while (read(STDIN_FILENO, &depth, 1) == 1) {
		start(depth, depth);
		if (write(STDOUT_FILENO, &depth, 1) != 1)
			return 1;
	}
	return 0;
}
