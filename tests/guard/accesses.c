/* Faulty accesses, each in a function of its own, and sound ones that look like them. */
#include "scenario.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#define APART __attribute__((noinline)) static

static volatile char sink;

APART char *make_block(size_t size) {
    return hide(malloc(size));
}

APART void drop_block(char *block) {
    free(block);
    sink = 0;
}

APART void read_byte(const volatile char *byte) {
    sink = *byte;
}

APART void write_byte(volatile char *byte) {
    *byte = 'x';
}

static char *used_block(size_t size) {
    char *block = make_block(size);
    memset(block, 'a', size);
    return announce(block);
}

static char *freed_block(size_t size) {
    char *block = used_block(size);
    drop_block(block);
    return block;
}

SCENARIO(read_after_free) {
    read_byte(freed_block(size) + size / 2);
    sink = 0;
}

SCENARIO(write_after_free) {
    write_byte(freed_block(size) + size / 2);
    sink = 0;
}

SCENARIO(over_read) {
    char *block = used_block(size);
    read_byte(block + size);
    drop_block(block);
}

SCENARIO(over_write) {
    char *block = used_block(size);
    write_byte(block + size);
    drop_block(block);
}

// NOLINTNEXTLINE(misc-no-recursion): each path is a site
APART void use_blocks_at_many_sites(int depth) {
    drop_block(used_block(40));
    if (depth == 0)
        return;
    use_blocks_at_many_sites(depth - 1);
    sink = 0;
    use_blocks_at_many_sites(depth - 1);
    sink = 0;
}

SCENARIO(over_write_after_many_sites) {
    use_blocks_at_many_sites(9);
    char *block = hide(malloc(size));
    write_byte(block + size);
    drop_block(block);
}

SCENARIO(under_write) {
    char *block = used_block(size);
    write_byte(block - 1);
    drop_block(block);
}

SCENARIO(under_read) {
    read_byte(used_block(size) - 1);
}

SCENARIO(loop_reads_one_too_many) {
    char *block = used_block(size);
    for (size_t i = 0; i <= size; i++)
        read_byte(block + i);
}

SCENARIO(overflow_that_is_kept) {
    write_byte(used_block(size) + size);
}

/* The others end at their guards and start on a page, so they take no watchpoint. Prints after each thousand.
 */
SCENARIO(over_read_then_other_blocks) {
    char *block = make_block(40);
    for (size_t i = 0; i < 20000; i++) {
        if (i == size)
            read_byte(block + 40);
        if (i % 1000 == 0)
            CHECK(write(1, ".", 1) == 1);
        free(hide(malloc((size_t)sysconf(_SC_PAGESIZE))));
    }
}

static void *write_before(void *block) {
    write_byte((char *)block - 1);
    return NULL;
}

SCENARIO(under_write_in_another_thread) {
    char *block = used_block(size);
    join_thread(start_thread(write_before, block));
    drop_block(block);
}

SCENARIO(write_long_after_free) {
    char *block = freed_block(size);
    for (size_t i = 0; i < 50000; i++)
        free(hide(malloc(size)));
    write_byte(block);
}

SCENARIO(write_after_free_then_more_of_its_size) {
    char *block = announce(make_block(size));
    drop_block(hide(block));
    write_byte(block);
    for (int i = 0; i < 20000; i++)
        free(hide(malloc(size)));
}

SCENARIO(write_after_free_then_frees) {
    write_byte(freed_block(size));
    for (size_t i = 0; i < 100000; i++)
        free(hide(malloc(16 + i % 500)));
}

/* By then, pages move from freed blocks to new ones. */
static void use_many_blocks(void) {
    for (size_t i = 0; i < 5000; i++) {
        char *block = hide(calloc(1, 1 + i % 4000));
        CHECK(is_filled(block, 1 + i % 4000, 0));
        free(hide(memset(block, 'a', 1 + i % 4000)));
    }
}

SCENARIO(late_read_after_free) {
    use_many_blocks();
    read_byte(freed_block(size));
}

SCENARIO(late_over_read) {
    use_many_blocks();
    read_byte(used_block(size) + size);
}

static void go_on_in(pid_t child) {
    int status;
    if (child == 0)
        return;
    CHECK(waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status))
        raise(WTERMSIG(status));
    _exit(1);
}

static void forks(void) {
    go_on_in(fork());
}

static void clones(void) {
    go_on_in((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    free(hide(malloc(1)));
}

static void shares_pages(void) {
    pid_t child = fork();
    if (child == 0) {
        use_many_blocks();
        _exit(0);
    }
    CHECK(child_succeeds(child));
}

static void replaces_descriptors(void) {
    int null = open("/dev/null", O_RDONLY);
    for (int number = null + 1; null >= 0 && number < 1024; number++)
        if (fcntl(number, F_GETFD) >= 0)
            CHECK(dup2(null, number) == number);
}

static void forks_in_a_sandbox(void) {
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
    forks();
    forks();
}

static void handles_sigbus(void) {
    CHECK(sigaction(SIGBUS, &(struct sigaction){.sa_handler = _exit, .sa_flags = (int)SA_RESETHAND}, NULL) ==
          0);
}

/* `size` says which block is misused after the change. */
static void misuse_after(void (*change)(void), size_t size) {
    enum { FREED_BEFORE, LIVE_BEFORE, FREED_AFTER, LOCKED, NEW };
    use_many_blocks();
    char *freed = freed_block(64), *live = used_block(64);
    change();
    CHECK(is_filled(live, 64, 'a'));
    if (size == LOCKED)
        CHECK(mlock(live, 64) == 0);
    if (size == FREED_AFTER || size == LOCKED)
        drop_block(live);
    if (size == NEW)
        use_many_blocks();
    read_byte(size == FREED_BEFORE  ? freed
              : size == LIVE_BEFORE ? live + 64
              : size == NEW         ? freed_block(64)
                                    : live);
}

#define AFTER(change)               \
    SCENARIO(after_it_##change) {   \
        misuse_after(change, size); \
    }
AFTER(forks)
AFTER(clones)
AFTER(shares_pages)
AFTER(replaces_descriptors)
AFTER(forks_in_a_sandbox)
AFTER(handles_sigbus)

SCENARIO(read_after_realloc) {
    char *block = used_block(size);
    CHECK(is_filled(realloc(hide(block), size + 1), size, 'a'));
    read_byte(block);
}

SCENARIO(double_free) {
    drop_block(freed_block(size));
}

SCENARIO(usable_size_after_free) {
    printf("%zu\n", malloc_usable_size(freed_block(size)));
}

SCENARIO(write_the_eighth_byte_after) {
    char *block = used_block(size);
    /* A fixed value would be the canary's own once in 256 runs. */
    ((volatile char *)block)[size + 7] ^= 1;
    drop_block(block);
}

/* Prints how far it got at each step. */
SCENARIO(linear_overflow) {
    char *block = used_block(size);
    for (size_t past = 0;; past += 512) {
        write_byte(block + size + past);
        printf("%zu\n", past);
    }
}

SCENARIO(overflow_into_the_next) {
    char *blocks[64], *low = NULL, *high = NULL;
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = make_block(size);
    for (size_t i = 0; i < COUNT_OF(blocks) * COUNT_OF(blocks); i++)
        if (blocks[i / 64] + size + 8 == blocks[i % 64]) {
            low = blocks[i / 64];
            high = blocks[i % 64];
        }
    CHECK(low);
    memset(announce(low), 'x', 2 * size + 10);
    drop_block(announce(high));
}

/* As optimised string code does. */
SCENARIO(read_whole_words) {
    char *block = used_block(size);
    block[size - 1] = 0;
    CHECK(strlen(block) == size - 1 && strspn(block, "ab") == size - 1);
    drop_block(block);
    block = used_block(size);
    for (size_t at = 0; at < size; at += sizeof(uint64_t))
        sink = (char)*(volatile uint64_t *)(block + at);
    drop_block(block);
}

/* One request in fifty reads its freed block, after `size` blocks that are kept. */
/* The default rate is paced by the clock, and catches this about once a second. */
SCENARIO(rare_read_after_free) {
    time_t give_up = time(NULL) + 50;
    for (size_t i = 0; i < size; i++)
        hide(malloc(1000));
    for (size_t request = 1; request % 1000000 != 0 || time(NULL) < give_up; request++) {
        char *block = make_block(1000);
        drop_block(block);
        if (request % 50 == 0)
            read_byte(block);
    }
}
