/* A library to preload: stops the program once its libraries are mapped, before main(). */
#include <signal.h>
#include <stdlib.h>

__attribute__((constructor)) static void hold(void)
{
	unsetenv("LD_PRELOAD");
	raise(SIGSTOP);
}
