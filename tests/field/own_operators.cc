// Replaces only the four basic operators. The standard has every other form call these.
#include "scenario.h"

#include <new>

#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wsized-deallocation"
#endif

namespace {

// Blocks begin after a header, so one that went straight to the allocator's delete would be refused.
constexpr size_t header_bytes = 256;
int news, deletes;

void *allocate(size_t bytes) {
    news++;
    char *start = bytes < GIB ? hide(aligned_alloc(header_bytes, header_bytes + bytes)) : nullptr;
    if (!start)
        throw std::bad_alloc();
    return start + header_bytes;
}

void deallocate(void *block) {
    deletes++;
    if (block)
        free(hide(block) - header_bytes);
}

} // namespace

void *operator new(size_t bytes) {
    return allocate(bytes);
}

void *operator new(size_t bytes, std::align_val_t /*alignment*/) {
    return allocate(bytes);
}

void operator delete(void *block) noexcept {
    deallocate(block);
}

void operator delete(void *block, std::align_val_t /*alignment*/) noexcept {
    deallocate(block);
}

SCENARIO(other_forms_use_the_programs_own) {
    const std::align_val_t alignment{64};
    news = deletes = 0;
    operator delete(hide(operator new(10)), 10);
    operator delete(hide(operator new(10, std::nothrow)), std::nothrow);
    operator delete[](hide(operator new[](10)));
    operator delete[](hide(operator new[](10)), 10);
    operator delete[](hide(operator new[](10, std::nothrow)), std::nothrow);
    operator delete(hide(operator new(10, alignment)), 10, alignment);
    operator delete(hide(operator new(10, alignment, std::nothrow)), alignment, std::nothrow);
    operator delete[](hide(operator new[](10, alignment)), alignment);
    operator delete[](hide(operator new[](10, alignment)), 10, alignment);
    operator delete[](hide(operator new[](10, alignment, std::nothrow)), alignment, std::nothrow);
    CHECK(news == 10 && deletes == 10);
}

SCENARIO(nothrow_forms_catch_what_the_programs_own_throws) {
    CHECK(!hide(operator new(GIB, std::nothrow)));
    CHECK(!hide(operator new[](GIB, std::nothrow)));
    CHECK(!hide(operator new(GIB, std::align_val_t{64}, std::nothrow)));
}
