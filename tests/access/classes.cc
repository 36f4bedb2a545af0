// C++ objects behind inheritance, containers and smart pointers.
#include <map>
#include <memory>
#include <stdexcept>
#include <vector>

namespace shop {

struct Item {
    Item() = default;
    Item(const Item &) = delete;
    Item &operator=(const Item &) = delete;
    virtual ~Item() = default;
    virtual long cost() const = 0;
    volatile long id;
};

struct Book : Item {
    __attribute__((noinline)) long cost() const override {
        return price;
    }
    volatile char title[100];
    volatile long price;
};

struct Order {
    volatile long quantity;
    volatile double discount;
    volatile int state;
};

struct Account {
    volatile long balance;
    volatile long opened;
};

} // namespace shop

namespace {

constexpr int count = 2000;
volatile long sink;

__attribute__((noinline)) void fill(shop::Order &order) {
    order.quantity = 1;
    order.state = 2;
}

__attribute__((noinline)) void pay(shop::Account &account) {
    account.balance = account.opened;
    account.balance = 1;
}

} // namespace

int main() {
    std::unique_ptr<shop::Item> item(new shop::Book);
    static_cast<shop::Book &>(*item).price = 3;
    for (int i = 0; i < count; i++)
        sink = item->cost();

    std::vector<shop::Order> orders(count);
    for (shop::Order &order : orders)
        fill(order);

    std::map<int, shop::Account> accounts;
    for (int i = 0; i < count; i++)
        pay(accounts[i % 50]);

    try {
        throw std::runtime_error("through instrumented frames");
    } catch (const std::exception &) {
        return 0;
    }
}
