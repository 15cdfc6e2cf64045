/* A library that makes events while the dynamic loader runs its constructor and binds `lazy`. */
#include "event.h"

FRAME __attribute__((constructor)) static void construct(void)
{
	hold();
	if (getenv("EVENT_IN_CONSTRUCTOR"))
		event(0);
}

static void chosen(void)
{
}

FRAME static void (*choose(void))(void)
{
	event(0);
	return chosen;
}

void lazy(void) __attribute__((ifunc("choose")));
