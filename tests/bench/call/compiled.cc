// What bench_malloc has the compiler work on: templates for its front end, and then its optimizer.
#include <algorithm>
#include <map>
#include <regex>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

std::string commonest_words(std::istream &text)
{
	std::unordered_map<std::string, int> counts;
	std::map<int, std::vector<std::string>> by_count;
	std::ostringstream out;

	for (std::string word; text >> word;)
		counts[word] += std::regex_match(word, std::regex("[a-z]+"));
	for (const auto &[word, count] : counts)
		by_count[-count].push_back(word);
	for (auto &[count, words] : by_count) {
		std::stable_sort(words.begin(), words.end());
		for (const auto &word : words)
			out << -count << ' ' << word << '\n';
	}
	return out.str();
}
