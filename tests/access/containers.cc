// Structs in the C++ library's containers and behind its pointers. In each, `hot` is read 2,000 times and
// `warm` is written as often, and nothing touches `cold`. `volatile` keeps the optimiser from changing those
// accesses.
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#define APART __attribute__((noinline))
#define RECORD(name)            \
    struct name {               \
        name() {}               \
        volatile long hot;      \
        volatile char cold[40]; \
        volatile int warm;      \
    }
#define USE(instance) ((instance).warm = static_cast<int>((instance).hot))

RECORD(InVector);
RECORD(InList);
RECORD(InMap);
RECORD(InHashMap);
RECORD(InDeque);
RECORD(Unique);
RECORD(Shared);
RECORD(InNewArray);
RECORD(Inherited);
RECORD(Caught);

struct Shape {
    virtual ~Shape() = default;
    virtual void use() = 0;
};

// NOLINTNEXTLINE(clang-analyzer-optin.cplusplus.UninitializedObject): a store would be counted
struct Heir : Shape, Inherited {
    APART void use() override {
        USE(*this);
    }
};

// Text of its size must not count as one of these.
struct Scanner {
    volatile long a, b;
    char spare[32];
    char *text;
    volatile long position;
    APART void take(const std::string &word) {
        std::memcpy(text, word.data(), word.size());
        position = 1;
    }
};

struct World {
    static constexpr int count = 100, rounds = 20;
    std::vector<InVector> vector{count};
    std::list<InList> list{count};
    std::map<int, InMap> map;
    std::unordered_map<int, InHashMap> hash_map;
    std::deque<InDeque> deque{count};
    std::vector<std::unique_ptr<Unique>> uniques;
    std::vector<std::shared_ptr<Shared>> shareds;
    std::unique_ptr<InNewArray[]> array{new InNewArray[count]};
    std::vector<std::unique_ptr<Shape>> shapes;

    World() {
        for (int i = 0; i < count; i++) {
            map[i];
            hash_map[i];
            uniques.push_back(std::make_unique<Unique>());
            shareds.push_back(std::make_shared<Shared>());
            shapes.emplace_back(new Heir);
        }
    }

    APART void by_reference() {
        for (auto &item : vector)
            USE(item);
        for (auto &item : list)
            USE(item);
        for (auto &item : map)
            USE(item.second);
        for (auto &item : hash_map)
            USE(item.second);
        for (auto &item : deque)
            USE(item);
        for (auto &item : uniques)
            USE(*item);
        for (auto &item : shareds)
            USE(*item);
    }

    APART void by_index() {
        auto in_list = list.begin();
        for (int i = 0; i < count; i++, ++in_list) {
            size_t at = static_cast<size_t>(i);
            USE(vector[at]);
            in_list->warm = static_cast<int>(in_list->hot);
            USE(map.find(i)->second);
            USE(hash_map.at(i));
            USE(deque[at]);
            uniques[at]->warm = static_cast<int>(uniques[at]->hot);
            shareds[at]->warm = static_cast<int>(shareds[at]->hot);
        }
    }

    APART void others() {
        for (size_t i = 0; i < count; i++) {
            USE(array[i]);
            shapes[i]->use();
        }
    }
};

static APART void fail() {
    throw std::runtime_error("through instrumented frames");
}

static APART void use_after_throw(Caught &caught) {
    try {
        fail();
    } catch (const std::exception &) {
        for (int i = 0; i < World::count; i++)
            USE(caught);
    }
}

static APART long hash(const char *text, size_t length) {
    long first, last;
    std::memcpy(&first, text, sizeof first);
    std::memcpy(&last, text + length - sizeof last, sizeof last);
    return first ^ last ^ text[length / 2];
}

int main() {
    static char buffer[300];
    static volatile long sink;
    auto world = std::make_unique<World>();
    auto caught = std::make_unique<Caught>();
    std::unique_ptr<Scanner> scanner(new Scanner);
    std::vector<std::string> words;
    scanner->text = buffer;
    words.reserve(2000);
    for (size_t i = 0; i < 2000; i++)
        words.emplace_back(20 + i % 200, 'x');
    for (int round = 0; round < World::rounds; round++) {
        round % 2 ? world->by_reference() : world->by_index();
        world->others();
        use_after_throw(*caught);
        for (const std::string &word : words) {
            scanner->take(word);
            sink = hash(word.data(), word.size());
        }
    }
    return sink == 1;
}
