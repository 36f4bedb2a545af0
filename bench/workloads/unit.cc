// Something for the compiler to compile: a few of the standard library's templates.
#include <map>
#include <string>
#include <vector>

std::size_t count_distinct(const std::vector<std::string> &words) {
    std::map<std::string, std::vector<std::size_t>> places;
    for (std::size_t i = 0; i < words.size(); i++)
        places[words[i]].push_back(i);
    return places.size();
}
