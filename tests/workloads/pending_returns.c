/* Makes events below calls of descend(), for a test that puts a uretprobe on that function. */
#include <setjmp.h>

#include "event.h"

static jmp_buf escape;

FRAME void descend(int depth, int jump) /* NOLINT(misc-no-recursion) */
{
	if (depth)
		descend(depth - 1, jump);
	else
		event(0);
	if (jump)
		longjmp(escape, 1);
	KEEP_FRAME();
}

int main(void)
{
	hold();
	descend(0, 0);
	descend(5, 0);
	/* The kernel keeps the entries of calls that never returned. */
	if (!setjmp(escape))
		descend(3, 1);
	event(0);
	descend(2, 0);
	return 0;
}
