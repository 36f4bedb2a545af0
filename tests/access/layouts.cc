// A class and a template that would gain from another order.
#include <array>
#include <cstdio>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace shop {
struct Item {
    virtual ~Item() = default;
    long id = 0;
    long tell(int more) const {
        return id + more;
    }
};

template <typename T> struct Box {
    Box *next;
    T a;
    std::array<T, 20> cold;
    T b;
    void *other;
};

#ifdef DECLARATION
#include DECLARATION
#else
class Book : public Item {
  public:
    std::string title;
    std::vector<std::pair<int, const Item *>> related;
    long a;

  protected:
    long (Item::*teller)(int) const;
    std::array<char, 100> notes;

  public:
    long b;
    std::unique_ptr<Item> sequel;
};
#endif
} // namespace shop

template <typename T> __attribute__((noinline)) static long visit(T *it) {
    return ++it->a + ++it->b;
}

template <typename T> static long walk() {
    std::vector<std::unique_ptr<T>> all(2000);
    for (auto &it : all) {
        it.reset(new T);
        it->a = it->b = 0;
    }
    long sum = 0;
    for (size_t i = 0; i < 20 * all.size(); i++)
        sum += visit(all[i * 7 % all.size()].get());
    return sum;
}

int main() {
    long sum = walk<shop::Book>() + walk<shop::Box<long>>();
    std::printf("%ld %zu %zu\n", sum, sizeof(shop::Book), sizeof(shop::Box<long>));
}
