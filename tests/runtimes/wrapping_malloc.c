/* A program's malloc that counts its calls and passes them on. */
#include "scenario.h"

void *next_malloc(size_t size) __asm__("__libc_malloc");
void next_free(void *block) __asm__("__libc_free");

static size_t calls;

void *malloc(size_t size) {
    calls++;
    return next_malloc(size);
}

void free(void *block) {
    next_free(block);
}

SCENARIO(hold) {
    for (size_t i = 0; i < size; i++)
        hide(filled(MIB, 1));
    CHECK(calls >= size);
}
