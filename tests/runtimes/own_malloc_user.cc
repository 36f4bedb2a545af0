// Uses what libc and the C++ library build on malloc, where that is own_malloc.c's.
#include "scenario.h"

#include <new>

extern "C" int pool_holds(const void *block);

SCENARIO(reallocarray_uses_its_realloc) {
    char *text = static_cast<char *>(reallocarray(strdup("kept"), 10, 10));
    CHECK(pool_holds(text) && strcmp(text, "kept") == 0);
    errno = 0;
    CHECK(!reallocarray(hide(text), hide_size(SIZE_MAX / 2), 4) && errno == ENOMEM);
    free(text);
}

SCENARIO(operators_use_its_malloc) {
    // The pool has no memalign, so this puts free slots where a fast path would find them.
    for (int i = 0; i < 100; i++)
        CHECK(!pool_holds(hide(memalign(16, 40))));
    for (int i = 0; i < 1000; i++) {
        void *blocks[] =
            {operator new(40), operator new[](40), operator new(40, std::nothrow), operator new(0)};
        for (void *block : blocks)
            CHECK(pool_holds(block));
        free(hide(blocks[0])); // NOLINT(clang-analyzer-unix.MismatchedDeallocator): it works on glibc
        operator delete[](blocks[1]);
        operator delete(blocks[2], 40);
        operator delete(blocks[3]);
        operator delete(hide(malloc(40))); // NOLINT(clang-analyzer-unix.MismatchedDeallocator): so does this
    }
    CHECK(!operator new(hide_size(GIB), std::nothrow));
    try {
        operator delete(hide(operator new(hide_size(GIB))));
        CHECK(false);
    } catch (const std::bad_alloc &) {
        return;
    }
}

SCENARIO(hold) {
    for (size_t i = 0; i < size; i++)
        hide(filled(MIB, 1));
}
