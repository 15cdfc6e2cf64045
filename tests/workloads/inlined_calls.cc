// main -> shapes::outer<int> -> [step -> reach, both inlined] -> unexported -> leaf
#include "workload.h"

extern "C" FRAME void leaf()
{
	KEEP_FRAME();
}

extern "C" {
static FRAME void unexported()
{
	leaf();
	KEEP_FRAME();
}
}

namespace shapes
{
inline __attribute__((always_inline)) void reach(long)
{
	unexported();
	KEEP_FRAME();
}

struct Walker {
	__attribute__((always_inline)) void step(int count) const
	{
		reach(count);
		KEEP_FRAME();
	}
};

template <typename T> FRAME void outer(T count, const char *)
{
	Walker().step(count);
	KEEP_FRAME();
}
} // namespace shapes

int main(int argc, char **argv)
{
	shapes::outer(argc, argv[0]);
	KEEP_FRAME();
	return 0;
}
