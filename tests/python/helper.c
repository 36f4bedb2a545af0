/* Native code for target.py to call through ctypes. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* After a call, so that it is not a jump. */
static volatile int returns;

void *allocate(size_t bytes);
void call_back(void (*function)(void));
void call_back_in_thread(void *(*function)(void *));
void *allocate_deep(size_t bytes, int depth);
void *allocate_without_tables(size_t bytes);
void allocate_for_ever(void);
void overflow(size_t bytes);
void allocate_while_damaged(uintptr_t *words, size_t count);
void allocate_after_unmapping(uintptr_t *word, size_t first_bytes);

void *allocate(size_t bytes) {
    void *block = malloc(bytes);
    returns++;
    return block;
}

void call_back(void (*function)(void)) {
    function();
    returns++;
}

void call_back_in_thread(void *(*function)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, NULL) == 0)
        pthread_join(thread, NULL);
}

__attribute__((noinline)) void *allocate_deep(size_t bytes, int depth) {
    void *block = depth == 0 ? malloc(bytes) : allocate_deep(bytes, depth - 1);
    returns++;
    return block;
}

/* Like generated code that keeps no frame pointer. */
__asm__(".text\n.globl allocate_without_tables\n.type allocate_without_tables, %function\n"
        "allocate_without_tables:\n"
#ifdef __x86_64__
        "push %rbp\n xor %ebp, %ebp\n call malloc@PLT\n pop %rbp\n ret\n"
#else
        "stp x29, x30, [sp, #-16]!\n mov x29, #0\n bl malloc\n ldp x29, x30, [sp], #16\n ret\n"
#endif
        ".size allocate_without_tables, . - allocate_without_tables\n");

void allocate_for_ever(void) {
    for (;;)
        free(allocate(100));
}

void overflow(size_t bytes) {
    char *volatile block = allocate(bytes);
    block[bytes] ^= 1;
    free(block);
}

/* Gives each word a series of wrong values, with an allocation under each. */
void allocate_while_damaged(uintptr_t *words, size_t count) {
    size_t page_bytes = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uintptr_t forbidden = (uintptr_t)pages + page_bytes;
    memset(pages, 0xa5, page_bytes);
    mprotect(pages + page_bytes, page_bytes, PROT_NONE);
    for (size_t i = 0; i < count; i++) {
        uintptr_t right = words[i];
        const uintptr_t wrong[] = {0,
                                   1,
                                   1 << 20,
                                   INT32_MAX,
                                   INTPTR_MAX,
                                   UINTPTR_MAX,
                                   UINTPTR_MAX - 40,
                                   forbidden,
                                   forbidden - 3,
                                   forbidden - 36,
                                   (uintptr_t)pages,
                                   (uintptr_t)words,
                                   right + 1,
                                   ~right};
        for (size_t j = 0; j < sizeof wrong / sizeof *wrong; j++) {
            words[i] = wrong[j];
            free(allocate(100));
        }
        words[i] = right;
    }
    munmap(pages, 2 * page_bytes);
}

/* Points the word at a copy of its object, and allocates before and after that is unmapped. */
void allocate_after_unmapping(uintptr_t *word, size_t first_bytes) {
    uintptr_t right = *word;
    void *copy = mmap(NULL, first_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *word = (uintptr_t)memcpy(copy, (const void *)right, first_bytes);
    free(allocate(100));
    munmap(copy, first_bytes);
    free(allocate(100));
    *word = right;
}
