// busy_threads: threads that sort, allocate, format and lock until they are killed.
#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <random>
#include <sstream>
#include <thread>
#include <vector>

namespace
{

std::mutex lock;
std::map<std::string, double> shared;

void work(unsigned seed)
{
	std::mt19937 random(seed);

	for (;;) {
		std::vector<double> numbers(100);
		std::ostringstream text;

		std::generate(numbers.begin(), numbers.end(), [&] { return std::log(random()); });
		std::sort(numbers.begin(), numbers.end());
		text << numbers[0] << std::chrono::steady_clock::now().time_since_epoch().count();

		const std::lock_guard<std::mutex> guard(lock);
		shared[text.str().substr(0, 4)] += numbers[1];
	}
}

} // namespace

int main()
{
	std::vector<std::thread> threads;

	for (unsigned seed = 0; seed < 4; seed++)
		threads.emplace_back(work, seed);
	for (auto &thread : threads)
		thread.join();
}
