// What the C++ standard promises of operator new and operator delete.
#include "scenario.h"

#include <new>

namespace {

using std::align_val_t;
using std::nothrow;

void *used(void *block, size_t size, size_t alignment = 16) {
    CHECK(block && reinterpret_cast<uintptr_t>(hide(block)) % alignment == 0);
    if (size > 0)
        hide(block)[0] = hide(block)[size - 1] = 0;
    return block;
}

template <typename Allocate> bool throws_bad_alloc(Allocate allocate) {
    try {
        hide(allocate());
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}

int handler_calls;

void give_up_at_third_call() {
    if (++handler_calls % 3 == 0)
        std::set_new_handler(nullptr);
}

} // namespace

SCENARIO(plain_forms_at_every_size) {
    for (size_t bytes = 0; bytes < 20 * MIB; bytes += 1 + bytes / 200) {
        operator delete(used(operator new(bytes), bytes));
        operator delete(used(operator new(bytes), bytes), bytes);
        operator delete(used(operator new(bytes, nothrow), bytes), nothrow);
        operator delete[](used(operator new[](bytes), bytes));
        operator delete[](used(operator new[](bytes), bytes), bytes);
        operator delete[](used(operator new[](bytes, nothrow), bytes), nothrow);
    }
}

SCENARIO(aligned_forms_at_every_size_and_alignment) {
    for (size_t step = 1; step <= 8 * MIB; step *= 2) {
        const align_val_t alignment{step};
        for (size_t bytes = 0; bytes < 10 * MIB; bytes += 1 + bytes / 3) {
            operator delete(used(operator new(bytes, alignment), bytes, step), alignment);
            operator delete(used(operator new(bytes, alignment), bytes, step), bytes, alignment);
            operator delete(used(operator new(bytes, alignment, nothrow), bytes, step), alignment, nothrow);
            operator delete[](used(operator new[](bytes, alignment), bytes, step), alignment);
            operator delete[](used(operator new[](bytes, alignment), bytes, step), bytes, alignment);
            operator delete[](used(operator new[](bytes, alignment, nothrow), bytes, step), alignment,
                              nothrow);
        }
    }
}

SCENARIO(delete_accepts_null) {
    operator delete(hide(nullptr));
    operator delete(hide(nullptr), 8);
    operator delete[](hide(nullptr), 8);
    operator delete(hide(nullptr), 64, align_val_t{64});
    operator delete[](hide(nullptr), align_val_t{64});
}

SCENARIO(new_fails_as_the_standard_says) {
    const size_t bytes = hide_size(SIZE_MAX / 2);
    const align_val_t alignment{64};
    CHECK(throws_bad_alloc([=] { return operator new(bytes); }));
    CHECK(throws_bad_alloc([=] { return operator new[](bytes); }));
    CHECK(throws_bad_alloc([=] { return operator new(bytes, alignment); }));
    CHECK(throws_bad_alloc([=] { return operator new[](bytes, alignment); }));
    CHECK(!hide(operator new(bytes, nothrow)) && !hide(operator new[](bytes, nothrow)));
    CHECK(!hide(operator new(bytes, alignment, nothrow)) && !hide(operator new[](bytes, alignment, nothrow)));
}

SCENARIO(new_handler_runs_until_it_gives_up) {
    const size_t bytes = hide_size(SIZE_MAX / 2);
    std::set_new_handler(give_up_at_third_call);
    CHECK(throws_bad_alloc([=] { return operator new(bytes); }) && handler_calls == 3);
    std::set_new_handler(give_up_at_third_call);
    CHECK(throws_bad_alloc([=] { return operator new[](bytes, align_val_t{64}); }) && handler_calls == 6);
    std::set_new_handler(give_up_at_third_call);
    CHECK(!hide(operator new(bytes, nothrow)) && handler_calls == 9);
}

SCENARIO(new_handler_may_throw) {
    const size_t bytes = hide_size(SIZE_MAX / 2);
    std::set_new_handler([] { throw std::bad_alloc(); });
    CHECK(throws_bad_alloc([=] { return operator new(bytes); }));
    CHECK(!hide(operator new(bytes, nothrow)));
    CHECK(!hide(operator new[](bytes, align_val_t{64}, nothrow)));
}
