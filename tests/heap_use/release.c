/* Freed memory goes back to the kernel, whatever the program does next. `size` is that of the freed blocks.
 */
#include "support.h"

#include <sys/mman.h>
#include <sys/resource.h>

/* Light use is ten calls and then 10 ms of sleep, 1,500 times. On a busy machine that takes longer than 15 s,
 * and makes no fewer calls. */
enum { TICKS = 1500, TICK_US = 10000, CALLS_PER_TICK = 10, WARM_UP_TICKS = 400 };
#define SPIKE_BYTES (160 * MIB)
#define BACK_WITHIN_BYTES (48 * MIB)

/* Builds and frees the same heap three times, after which an allocator has reason to keep its pages. With
 * LOCK, a block of the last round is freed while its page is locked; gives that block's address. */
static char *cycle(char **blocks, size_t count, size_t size) {
    char *locked = NULL;
    for (int round = 0; round < 3; round++) {
        fill_blocks(blocks, count, size);
        if (round == 2 && is_asked("LOCK")) {
            locked = blocks[count / 2];
            CHECK(mlock(locked, 1) == 0);
        }
        free_blocks(blocks, count);
    }
    return locked;
}

static struct {
    char **blocks;
    size_t count, size;
} spike;

static void *make_spikes(void *unused) {
    cycle(spike.blocks, spike.count, spike.size);
    return unused;
}

static void make_spikes_in_pool(size_t number) {
    make_spikes((void *)number);
}

/* The same calls come before the spikes too, so that a thread's cache can serve them all. With IDLE_MAKER or
 * ENDED_MAKER, the spikes are another thread's. */
static void spikes_then(void (*tick)(void), size_t size) {
    spike.size = size;
    spike.count = SPIKE_BYTES / size;
    spike.blocks = pointer_array(spike.count);
    for (int i = 0; i < WARM_UP_TICKS; i++)
        tick();
    size_t before = rss_bytes();
    if (is_asked("IDLE_MAKER"))
        start_idle_pool(1, make_spikes_in_pool);
    else if (is_asked("ENDED_MAKER"))
        join_thread(start_thread(make_spikes, NULL));
    else
        make_spikes(NULL);
    for (int i = 0; i < TICKS && (i % 50 != 0 || rss_bytes() > before + BACK_WITHIN_BYTES); i++) {
        tick();
        usleep(TICK_US);
    }
    print_figure("kept", growth(before, rss_bytes()));
}

static void small_pairs(void) {
    for (size_t i = 0; i < CALLS_PER_TICK / 2; i++)
        free(filled(24 + 48 * i, 1));
}

SCENARIO(spikes_then_small_pairs) {
    spikes_then(small_pairs, size);
}

static char **backlog;

static void only_frees(void) {
    free_blocks(backlog, CALLS_PER_TICK);
    backlog += CALLS_PER_TICK;
}

SCENARIO(spikes_then_frees) {
    size_t count = (size_t)(WARM_UP_TICKS + TICKS) * CALLS_PER_TICK;
    backlog = pointer_array(count);
    fill_blocks(backlog, count, 40);
    spikes_then(only_frees, size);
}

static void only_mallocs(void) {
    for (size_t i = 0; i < CALLS_PER_TICK; i++)
        filled(40, 1);
}

SCENARIO(spikes_then_mallocs) {
    spikes_then(only_mallocs, size);
}

/* The sizes are so close that the block need not move. */
static void only_reallocs(void) {
    static char *line;
    for (size_t i = 0; i < CALLS_PER_TICK; i++)
        CHECK((line = realloc(line, 100 + i % 4)));
}

SCENARIO(spikes_then_reallocs) {
    spikes_then(only_reallocs, size);
}

static void pairs_of(size_t size) {
    for (size_t i = 0; i < CALLS_PER_TICK / 2; i++) {
        char *buffer = hide(malloc(size));
        CHECK(buffer);
        *buffer = 1;
        free(buffer);
    }
}

static void buffer_pairs(void) {
    pairs_of(200000);
}

SCENARIO(spikes_then_buffers) {
    spikes_then(buffer_pairs, size);
}

static void large_pairs(void) {
    pairs_of(6 * MIB);
}

SCENARIO(spikes_then_large_blocks) {
    spikes_then(large_pairs, size);
}

/* With LIVE, 512 MiB of other blocks stay in use. */
SCENARIO(cycles_then_silence) {
    size_t count = 320 * MIB / size, live_count = is_asked("LIVE") ? 512 * MIB / size : 0;
    char **blocks = pointer_array(count + live_count);
    fill_blocks(blocks + count, live_count, size);
    size_t before = pinned_bytes();
    cycle(blocks, count, size);
    print_figure("live", live_count * size);
    print_figure("kept", growth(before, pinned_bytes()));
}

static bool is_resident(uintptr_t page) {
    unsigned char state = 0;
    return mincore((void *)page, 1, &state) == 0 && (state & 1);
}

/* Of the pages within 2 MiB of `centre`, those that are resident and on which one of the blocks began. */
static size_t resident_pages_around(const char *centre, char **blocks, size_t count) {
    static bool counted[4 * MIB / (4 * KIB)];
    size_t resident = 0;
    uintptr_t low = ((uintptr_t)centre & -page_bytes()) - 2 * MIB;
    for (size_t i = 0; i < count; i++) {
        size_t page = ((uintptr_t)blocks[i] - low) / page_bytes();
        if (page < 4 * MIB / page_bytes() && !counted[page]) {
            counted[page] = true;
            resident += is_resident(low + page * page_bytes());
        }
    }
    return resident;
}

SCENARIO(cycles_then_trim) {
    size_t count = 300 * MIB / size;
    char **blocks = pointer_array(count);
    size_t before = rss_bytes();
    char *locked = cycle(blocks, count, size);
    malloc_trim(0);
    print_figure("kept", growth(before, rss_bytes()));
    if (locked)
        print_figure("pages_near_lock", resident_pages_around(locked, blocks, count));
}

static void *wait_for_ever(void *unused) {
    pause();
    return unused;
}

/* Under a limit of 1 GiB, which the program sets itself unless it has it from the start. It frees 840 MiB,
 * and then needs 512 MiB for a mapping, and after that for stacks. */
SCENARIO(addresses_after_free) {
    char **blocks = pointer_array(GIB / size);
    free(filled(100, 1));
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){GIB, GIB}) == 0);
    size_t count = 840 * MIB / size;
    for (size_t i = 0; i < count; i++)
        CHECK((blocks[i] = malloc(size)));
    free_blocks(blocks, count);
    if (is_asked("TRIM"))
        malloc_trim(0);

    void *mapping = mmap(NULL, 512 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    print_figure("mapped", mapping != MAP_FAILED && munmap(mapping, 512 * MIB) == 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, 8 * MIB) == 0);
    size_t started = 0;
    for (pthread_t thread; started < 64 && pthread_create(&thread, &attributes, wait_for_ever, NULL) == 0;)
        started++;
    print_figure("threads", started);
}
