// C++ code for a C host to load.
#include <cstdint>
#include <cstdlib>
#include <new>

namespace {
volatile std::size_t impossible_bytes = SIZE_MAX / 2;
int handler_calls;
} // namespace

extern "C" void plugin_free(void *block) {
    std::free(block);
}

extern "C" bool plugin_new_fails_well() {
    std::set_new_handler([] {
        handler_calls++;
        std::set_new_handler(nullptr);
    });
    try {
        operator delete(operator new(impossible_bytes));
    } catch (const std::bad_alloc &) {
        return handler_calls == 1 && operator new(impossible_bytes, std::nothrow) == nullptr;
    }
    return false;
}
