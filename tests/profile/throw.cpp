// Allocates while an exception is thrown, while it unwinds, and where it is caught.
#include <stdexcept>
#include <string>
#include <vector>

namespace {

std::vector<std::string> kept;

struct allocates_in_cleanup {
    // NOLINTNEXTLINE(bugprone-exception-escape): running out of memory may end this program
    ~allocates_in_cleanup() {
        kept.emplace_back(100, 'c');
    }
};

[[gnu::noinline]] void fail(int depth) { // NOLINT(misc-no-recursion)
    allocates_in_cleanup cleanup;
    if (depth == 0)
        throw std::runtime_error(std::string(100, 't'));
    fail(depth - 1);
}

} // namespace

int main() {
    for (int round = 0; round < 100; round++) {
        try {
            if (kept.size() < 10000)
                fail(round % 10);
        } catch (const std::exception &error) {
            kept.emplace_back(error.what());
        }
    }
    return kept.size() == 650 ? 0 : 1;
}
