// Usage: nodes [ROUNDS [KEYS]]
// Builds, reads and destroys node containers of strings: about 100 MiB, more than a processor's caches hold.
// They are filled in one order and destroyed in another.
#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <string>
#include <unordered_set>
#include <vector>

namespace {

unsigned next_random(unsigned &state) {
    state = state * 1664525 + 1013904223;
    return state >> 8;
}

// 8 to 103 characters, so a few fit inside the string object.
std::string random_text(unsigned &random) {
    std::string text(8 + next_random(random) % 96, '.');
    for (unsigned place = 0, digits = next_random(random); place < 6; place++, digits >>= 4)
        text[place] = static_cast<char>('a' + digits % 16);
    return text;
}

std::size_t build_and_destroy(unsigned random, unsigned long keys) {
    std::map<std::string, std::vector<std::string>> headers;
    std::unordered_set<std::string> seen;
    std::list<std::string> journal;
    for (unsigned long i = 0; i < keys; i++) {
        std::string key = random_text(random);
        auto &values = headers[key];
        for (unsigned left = next_random(random) % 12; left > 0; left--)
            values.push_back(random_text(random));
        seen.insert(key);
        journal.push_back(std::move(key));
    }
    std::size_t sum = seen.size() + journal.size();
    for (const auto &entry : headers)
        for (const auto &value : entry.second)
            sum += static_cast<unsigned char>(value.front());
    return sum;
}

} // namespace

int main(int argc, char **argv) {
    unsigned long rounds = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 2;
    unsigned long keys = argc > 2 ? std::strtoul(argv[2], nullptr, 10) : 100000;
    std::size_t sum = 0;
    for (unsigned round = 0; round < rounds; round++)
        sum += build_and_destroy(round, keys);
    std::printf("%zu\n", sum);
}
