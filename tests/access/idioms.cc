// Ways in which C++ reaches a class. Each one's `hot` is read, and its `warm` written, once a round.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <variant>
#include <vector>

#define APART __attribute__((noinline))
#define FIELDS volatile long hot, cold[3], warm
#define USE(object) ((object).warm = (object).hot)
// A constructor that writes nothing keeps the counts to those of USE.
#define CLASS(name) \
    struct name {   \
        name() {}   \
        FIELDS;     \
    }
constexpr int COUNT = 100;

CLASS(InRows);
CLASS(InMappedList);
CLASS(OwnedInMap);
CLASS(SharedInVector);
CLASS(Reversed);
CLASS(Captured);
CLASS(Visited);
CLASS(Optional);
CLASS(Alternative);
CLASS(InStdArray);
CLASS(SecondBase);
CLASS(VirtualBase);
CLASS(InPair);
namespace one {
CLASS(Twin);
}
namespace two {
CLASS(Twin);
}

struct FirstBase {
    virtual ~FirstBase() = default;
    long unused[3];
};
struct Both : FirstBase, SecondBase {
    Both() {}
};
struct Left : virtual VirtualBase {
    long left;
};
struct Right : virtual VirtualBase {
    long right;
};
struct Diamond : Left, Right {
    Diamond() {}
};

struct Everything {
    std::vector<std::vector<InRows>> rows{10};
    std::map<int, std::list<InMappedList>> lists;
    std::unordered_map<int, std::unique_ptr<OwnedInMap>> owned;
    std::vector<std::shared_ptr<SharedInVector>> shared;
    std::vector<Reversed> reversed{COUNT};
    std::vector<Visited> visited{COUNT};
    std::vector<std::pair<int, InPair>> pairs{COUNT};
    std::array<InStdArray, COUNT> array;
    VirtualBase plain;
    std::optional<Optional> optional{std::in_place};
    std::variant<long, Alternative> variant{std::in_place_index<1>};
    std::unique_ptr<Both> both = std::make_unique<Both>();
    std::unique_ptr<Diamond> diamond = std::make_unique<Diamond>();
    std::unique_ptr<one::Twin> first = std::make_unique<one::Twin>();
    std::unique_ptr<two::Twin> second = std::make_unique<two::Twin>();
    std::function<void()> call = [captured = std::make_shared<Captured>()] { USE(*captured); };
};

APART static void use_containers(Everything &all) {
    for (size_t row = 0; row < all.rows.size(); row++)
        for (size_t i = 0; i < all.rows[row].size(); i++)
            USE(all.rows[row][i]);
    for (auto &[key, list] : all.lists)
        for (auto &item : list)
            USE(item);
    for (auto &entry : all.owned)
        USE(*entry.second);
    for (auto &pointer : all.shared)
        USE(*pointer);
    for (auto at = all.reversed.rbegin(); at != all.reversed.rend(); ++at)
        USE(*at);
    std::for_each(all.visited.begin(), all.visited.end(), [](Visited &item) { USE(item); });
    for (auto &pair : all.pairs)
        USE(pair.second);
    for (auto &item : all.array)
        USE(item);
}

APART static void use_singles(Everything &all, Right &right) {
    USE(*all.optional); // NOLINT(bugprone-unchecked-optional-access): it is made with a value
    USE(std::get<1>(all.variant));
    USE(*all.both);
    USE(right);
    USE(all.plain);
    USE(*all.first);
    USE(*all.second);
    all.call();
}

// NOLINTNEXTLINE(bugprone-exception-escape): the test then fails
int main(int argument_count, char **arguments) {
    long rounds = argument_count > 1 ? std::atol(arguments[1]) : 2000;
    std::unique_ptr<Everything> all(new Everything);
    for (auto &row : all->rows)
        row = std::vector<InRows>(COUNT / 10);
    for (int i = 0; i < COUNT; i++) {
        all->lists[i % 7].emplace_back();
        all->owned[i] = std::make_unique<OwnedInMap>();
        all->shared.push_back(std::make_shared<SharedInVector>());
    }
    for (long round = 0; round < rounds; round++) {
        if (round % COUNT == 0)
            use_containers(*all);
        use_singles(*all, *all->diamond);
    }
}
