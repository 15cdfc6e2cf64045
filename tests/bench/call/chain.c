#include "chain.h"

#define FRAME_BYTES 128

typedef void step_function(int left, unsigned turn, void (*leaf)(void));

static step_function *const steps[CHAIN_FUNCTIONS];

/* Each calls the next, or the one that lies `turn` further on. Their numbers are octal. */
#define DEFINE_STEP(n)                                                                 \
	static void step_##n(int left, unsigned turn, void (*leaf)(void))              \
	{                                                                              \
		volatile short local[FRAME_BYTES / sizeof(short)];                     \
                                                                                       \
		local[0] = 0##n;                                                       \
		if (left > 1)                                                          \
			steps[(0##n + 1 + turn) % CHAIN_FUNCTIONS](left - 1, 0, leaf); \
		else                                                                   \
			leaf();                                                        \
		(void)local[0];                                                        \
	}
#define LIST_STEP(n) step_##n,
#define TIMES_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
/* clang-format off */
#define TIMES_64(X, n) \
	TIMES_8(X, n##0) TIMES_8(X, n##1) TIMES_8(X, n##2) TIMES_8(X, n##3) \
	TIMES_8(X, n##4) TIMES_8(X, n##5) TIMES_8(X, n##6) TIMES_8(X, n##7)
#define TIMES_512(X, n) \
	TIMES_64(X, n##0) TIMES_64(X, n##1) TIMES_64(X, n##2) TIMES_64(X, n##3) \
	TIMES_64(X, n##4) TIMES_64(X, n##5) TIMES_64(X, n##6) TIMES_64(X, n##7)
/* clang-format on */
#define STEPS(X) TIMES_512(X, 0) TIMES_512(X, 1)

STEPS(DEFINE_STEP)
static step_function *const steps[CHAIN_FUNCTIONS] = {STEPS(LIST_STEP)};

void chain_call(int frames, unsigned path, void (*leaf)(void))
{
	steps[path % CHAIN_FUNCTIONS](frames - 1, path / CHAIN_FUNCTIONS, leaf);
}
