// C++ deallocations that do not match their allocation.
#include "scenario.h"

#include <new>

SCENARIO(double_delete) {
    char *block = announce(operator new(size));
    operator delete(hide(block), size);
    operator delete(block, size);
}

SCENARIO(delete_too_small) {
    operator delete(announce(operator new(size)), size - 1);
}

SCENARIO(delete_too_large) {
    operator delete(announce(operator new(size)), size + 1);
}

SCENARIO(delete_off_by_a_power_of_two) {
    operator delete(announce(operator new(size)), size + 65536);
}

SCENARIO(delete_array_too_large) {
    operator delete[](announce(operator new[](size)), size + 1);
}

SCENARIO(delete_aligned_too_large) {
    operator delete(announce(operator new(size, std::align_val_t{64})), size + 1, std::align_val_t{64});
}

SCENARIO(delete_misaligned) {
    char *block = announce(operator new(size, std::align_val_t{64}));
    auto address = reinterpret_cast<uintptr_t>(block);
    operator delete(block, std::align_val_t{(address & -address) * 2});
}

SCENARIO(malloc_then_delete) {
    operator delete(announce(malloc(size)));
}

SCENARIO(malloc_then_delete_array) {
    operator delete[](announce(malloc(size)));
}

SCENARIO(new_then_free) {
    free(announce(operator new(size)));
}

SCENARIO(new_then_realloc) {
    free(realloc(announce(operator new(size)), size + 1));
}

SCENARIO(new_then_delete_array) {
    operator delete[](announce(operator new(size)));
}

SCENARIO(new_array_then_delete) {
    operator delete(announce(operator new[](size)));
}

SCENARIO(new_array_then_free) {
    free(announce(operator new[](size)));
}
