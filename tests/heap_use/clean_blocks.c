/* A new block inherits nothing from an earlier one: no canary, no setting of its pages, and no data if it
 * comes from calloc. */
#include "support.h"

#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* ---- Canaries ---- */

enum { CANARY_BYTES = 4, GROWTH_BYTES = 8 };

/* A large block may end at a guard page instead. */
static bool read_canary(char *block, size_t size, unsigned char canary[CANARY_BYTES]) {
    struct iovec into = {canary, CANARY_BYTES}, from = {block + size, CANARY_BYTES};
    return process_vm_readv(getpid(), &into, 1, &from, 1, 0) == CANARY_BYTES && canary[0] >> 6 == 2;
}

/* Neighbours' canaries may differ in their first bytes only, so the rest gives them away. */
static bool holds_canary(const char *block, size_t size, const unsigned char canary[CANARY_BYTES]) {
    return memmem(block, size, canary + 1, CANARY_BYTES - 1) != NULL;
}

/* Has `replace` put a slightly longer block in the place of a block, where it covers the old canary. */
static void look_for_canaries(char *(*replace)(char *block, size_t new_size), size_t first_size) {
    size_t looked = 0, found = 0;
    for (size_t size = first_size; size < first_size + 32; size++) {
        for (size_t left = size < 64 * KIB ? 1000 : 2; left > 0; left--)
            free(hide(malloc(size)));
        unsigned char old[CANARY_BYTES], live[CANARY_BYTES];
        size_t new_size = size + GROWTH_BYTES;
        char *block = filled(size, 1);
        bool had_canary = read_canary(block, size, old);
        CHECK((block = hide(replace(block, new_size))));
        looked += had_canary;
        found += (had_canary && holds_canary(block, new_size, old)) ||
                 (read_canary(block, new_size, live) && holds_canary(block, new_size, live));
        free(block);
    }
    print_figure("looked", looked);
    print_figure("found", found);
}

static char *free_and_malloc(char *block, size_t new_size) {
    free(block);
    return malloc(new_size);
}

SCENARIO(canaries_after_free) {
    look_for_canaries(free_and_malloc, size);
}

static void *free_block(void *block) {
    free(block);
    return NULL;
}

/* Another thread's free may not be reused at once, so this looks for the block among many. */
static char *free_elsewhere_and_malloc(char *block, size_t new_size) {
    char *others[2000], *same = NULL;
    size_t count = 0;
    uintptr_t address = (uintptr_t)block;
    join_thread(start_thread(free_block, block));
    while ((uintptr_t)(same = malloc(new_size)) != address && count < COUNT_OF(others) &&
           count * new_size < 32 * MIB)
        others[count++] = same;
    free_blocks(others, count);
    return same;
}

SCENARIO(canaries_after_another_threads_free) {
    look_for_canaries(free_elsewhere_and_malloc, size);
}

static char *grow(char *block, size_t new_size) {
    return realloc(block, new_size);
}

SCENARIO(canaries_after_growth) {
    look_for_canaries(grow, size);
}

static char *shrink_and_grow(char *block, size_t new_size) {
    CHECK((block = realloc(block, new_size - GROWTH_BYTES - CANARY_BYTES)));
    return realloc(block, new_size);
}

SCENARIO(canaries_after_shrinking) {
    look_for_canaries(shrink_and_grow, size);
}

/* ---- Settings of pages ---- */

/* Changes the whole pages of a block and frees it. Later blocks must be writable, and the same in a child.
 * With ALIGNED, the first block starts at a page. */
static void check_setting_is_gone(int (*change)(void *, size_t, int), int setting, size_t size) {
    char *block = is_asked("ALIGNED") ? aligned_alloc(page_bytes(), size) : malloc(size);
    CHECK(block);
    memset(block, 1, size);
    uintptr_t start = ((uintptr_t)block + page_bytes() - 1) & -page_bytes();
    uintptr_t end = ((uintptr_t)block + size) & -page_bytes();
    CHECK(change((void *)start, end - start, setting) == 0);
    free(block);

    const size_t sizes[] = {size, size / 2, size / 8, 20000, size};
    char *later[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        later[i] = filled(sizes[i], 7);
    pid_t child = fork();
    if (child == 0) {
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            CHECK(is_filled(later[i], sizes[i], 7));
        _exit(0);
    }
    CHECK(child_succeeds(child));
}

SCENARIO(freed_with_wipe_on_fork) {
    check_setting_is_gone(madvise, MADV_WIPEONFORK, size);
}

SCENARIO(freed_with_dont_fork) {
    check_setting_is_gone(madvise, MADV_DONTFORK, size);
}

SCENARIO(freed_read_only) {
    check_setting_is_gone(mprotect, PROT_READ, size);
}

/* ---- A kernel that agrees to MADV_DONTNEED and does nothing, as old versions of qemu-user do ---- */

static bool dont_need_is_ignored(void) {
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    *page = 1;
    CHECK(madvise(page, 1, MADV_DONTNEED) == 0);
    return *hide(page) == 1;
}

/* Starts the program again, so that the allocator never sees another kernel. With ALL_ADVICE, every madvise
 * is ignored. */
static void restart_with_advice_ignored(const char *scenario, size_t size) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MADV_DONTNEED, 0, is_asked("ALL_ADVICE") ? 0 : 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    install_filter(filter, COUNT_OF(filter));
    CHECK(dont_need_is_ignored());
    char number[32];
    snprintf(number, sizeof number, "%zu", size);
    CHECK(execl("/proc/self/exe", "heap_use", scenario, number, (char *)NULL) == 0);
}

/* A few blocks stay, so that the memory of the others cannot simply be unmapped. */
SCENARIO(calloc_where_advice_is_ignored) {
    if (!dont_need_is_ignored())
        restart_with_advice_ignored(__func__, size);
    size_t count = 96 * MIB / size, keep_one_in = 8 * MIB / size + 2, dirty = 0;
    char **blocks = pointer_array(count);
    fill_blocks(blocks, count, size);
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < count; i++)
            if (i % keep_one_in != 0)
                free(blocks[i]);
        if (round == 1)
            malloc_trim(0);
        for (size_t i = 0; i < count; i++) {
            if (i % keep_one_in == 0)
                continue;
            CHECK((blocks[i] = hide(calloc(1, size))));
            dirty += !is_filled(blocks[i], size, 0);
            memset(blocks[i], 1, size);
        }
    }
    print_figure("dirty", dirty);
}
