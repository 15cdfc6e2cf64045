// For each line of input, does a fixed amount of work and prints the nanoseconds that it took.
//
//	sort	sorts random numbers
//	maps	builds and drops a map of strings, with several allocations for each entry
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <random>
#include <string>
#include <vector>

static size_t sort_numbers()
{
	static std::vector<unsigned> numbers(20000);
	std::minstd_rand random;

	for (int pass = 0; pass < 50; pass++) {
		std::generate(numbers.begin(), numbers.end(), std::ref(random));
		std::sort(numbers.begin(), numbers.end());
	}
	return numbers[0];
}

static size_t build_maps()
{
	std::minstd_rand random;
	size_t total = 0;

	for (int pass = 0; pass < 100; pass++) {
		std::map<std::string, std::vector<int>> map;

		for (int i = 0; i < 1000; i++)
			map["a key with the number " + std::to_string(random())].resize(1 + i % 32);
		total += map.size();
	}
	return total;
}

int main(int, char **argv)
{
	auto work = std::string(argv[1]) == "sort" ? sort_numbers : build_maps;

	while (getchar() != EOF) {
		auto begin = std::chrono::steady_clock::now();
		volatile size_t result = work();
		std::chrono::nanoseconds took = std::chrono::steady_clock::now() - begin;

		(void)result;
		printf("%ld\n", long(took.count()));
		fflush(stdout);
	}
}
