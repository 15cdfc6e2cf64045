// Work for a compiler: COPIES instances of some of the standard library's templates.
#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

template <int N> struct Key {
	std::string name;

	bool operator<(const Key &other) const
	{
		return name < other.name;
	}
};

template <int N> static size_t count_distinct(const std::vector<std::string> &names)
{
	std::vector<Key<N>> keys;
	std::map<Key<N>, size_t> counts;

	for (const auto &name : names)
		keys.push_back({name});
	std::stable_sort(keys.begin(), keys.end());
	for (const auto &key : keys)
		counts[key]++;
	return counts.size();
}

template <int... N>
static size_t count_all(const std::vector<std::string> &names, std::integer_sequence<int, N...>)
{
	return std::max({count_distinct<N>(names)...});
}

size_t count(const std::vector<std::string> &names)
{
	return count_all(names, std::make_integer_sequence<int, COPIES>());
}
