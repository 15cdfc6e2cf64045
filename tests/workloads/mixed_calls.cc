// Reaches leaf() in six ways that are typical of C++, some of them through libstdc++ and libc.
#include <functional>
#include <mutex>
#include <ostream>
#include <stdexcept>
#include <thread>

#include "workload.h"

extern "C" void relay(void (*callback)(), int size);

extern "C" FRAME void leaf()
{
	KEEP_FRAME();
}

namespace shapes
{
template <typename T> FRAME T measure(T value)
{
	relay(leaf, 100);
	return value + 1;
}

struct Sink : std::streambuf {
	int overflow(int character) override
	{
		return measure(character);
	}
};

struct Guard {
	FRAME ~Guard()
	{
		leaf();
		KEEP_FRAME();
	}
};

FRAME void fail()
{
	Guard guard;
	throw std::runtime_error("on purpose");
}

FRAME void invoke(const std::function<void()> &function)
{
	function();
	KEEP_FRAME();
}
} // namespace shapes

int main()
{
	shapes::Sink sink;
	std::once_flag once;

	shapes::invoke([] { shapes::measure(1.5); });
	std::ostream(&sink).put('x');
	std::call_once(once, [] { shapes::measure(1L); });
	try {
		shapes::fail();
	} catch (const std::exception &) {
		leaf();
	}
	std::thread([] { shapes::invoke(leaf); }).join();
	return 0;
}
