// A `Node` that gains from another order, in the home that the argument names.
#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

struct Base {
    virtual ~Base() = default;
    int kind = 1;
};

#ifdef DECLARATION
#include DECLARATION
#else
struct Node : Base {
    long id;
    std::string name;
    char notes[72];
    long a;
    long cold_1, cold_2;
    double history[12];
    long b;
    std::vector<int> edges;
    char more[72];
    long c;
    long last;
};
#endif

enum { INSTANCES = 1500, ROUNDS = 40 };

__attribute__((noinline)) static long visit(Node &node) {
    return node.kind + ++node.a + ++node.b + ++node.c;
}

template <typename All, typename Get> static long walk(All &all, Get get) {
    long sum = 0;
    for (int round = 0; round < ROUNDS; round++)
        for (auto &it : all)
            sum += visit(get(it));
    return sum;
}

template <typename Pointer, typename Make> static long walk_pointers(Make make) {
    std::vector<Pointer> all;
    all.reserve(INSTANCES);
    for (int i = 0; i < INSTANCES; i++)
        all.push_back(make());
    return walk(all, [](Pointer &it) -> Node & { return *it; });
}

template <typename All> static long walk_values() {
    All all;
    for (int i = 0; i < INSTANCES; i++)
        all.push_back(Node()); // NOLINT(performance-inefficient-vector-operation): it should grow
    return walk(all, [](Node &it) -> Node & { return it; });
}

static long walk_map() {
    std::map<int, Node> all;
    for (int i = 0; i < INSTANCES; i++)
        all[i].id = i;
    return walk(all, [](auto &it) -> Node & { return it.second; });
}

int main(int argc, char **argv) {
    std::string home = argc > 1 ? argv[1] : "";
    long sum = 0;
    if (home == "new")
        sum = walk_pointers<Node *>([] { return new Node(); });
    if (home == "unique")
        sum = walk_pointers<std::unique_ptr<Node>>([] { return std::make_unique<Node>(); });
    if (home == "shared")
        sum = walk_pointers<std::shared_ptr<Node>>([] { return std::make_shared<Node>(); });
    if (home == "vector")
        sum = walk_values<std::vector<Node>>();
    if (home == "list")
        sum = walk_values<std::list<Node>>();
    if (home == "map")
        sum = walk_map();
    std::printf("%ld\n", sum);
}
