/* Freed pages serve later blocks without another page fault, whatever their sizes. */
#include "support.h"

static size_t written_bytes, live_bytes, most_live_bytes;

static void count_block(size_t size) {
    written_bytes += size;
    live_bytes += size;
    most_live_bytes = live_bytes > most_live_bytes ? live_bytes : most_live_bytes;
}

/* Prints what the steps after the warm-up wrote and faulted in, and the peaks of the whole run. */
static void measure(void (*step)(size_t size), size_t size, size_t warm_up_steps, size_t steps) {
    forbid_huge_pages();
    size_t resident_before = resident_bytes();
    for (size_t i = 0; i < warm_up_steps; i++)
        step(size);
    size_t faults_before = thread_page_faults();
    written_bytes = 0;
    for (size_t i = 0; i < steps; i++)
        step(size);
    print_figure("faulted", (thread_page_faults() - faults_before) * page_bytes());
    print_figure("written", written_bytes);
    print_figure("most_live", most_live_bytes);
    print_figure("peak", growth(resident_before, status_number("VmHWM:") * KIB));
}

static void grow_an_answer(size_t size) {
    char *answer = NULL;
    for (size_t length = 0, capacity = 4 * KIB; length < size; length = capacity, capacity *= 2) {
        CHECK((answer = realloc(answer, capacity)));
        CHECK(length == 0 || (answer[0] == 1 && answer[length - 1] == 1));
        memset(answer + length, 1, capacity - length);
    }
    count_block(size);
    free(answer);
    live_bytes = 0;
}

SCENARIO(grown_buffer_per_request) {
    measure(grow_an_answer, size, 5, 50);
}

static void fill_a_table(size_t size) {
    char *table = hide(calloc(1, size));
    CHECK(table);
    for (size_t place = 0; place < size; place += KIB)
        CHECK(table[place]++ == 0);
    count_block(size);
    free(table);
    live_bytes = 0;
}

SCENARIO(zeroed_buffer_per_request) {
    measure(fill_a_table, size, 5, 50);
}

static void replace_a_buffer(size_t most_bytes) {
    static struct {
        char *start;
        size_t size;
    } buffers[20];
    static uint64_t random = 1;
    size_t index = next_random(&random) % COUNT_OF(buffers), least_bytes = most_bytes / 5;
    free(buffers[index].start);
    live_bytes -= buffers[index].size;
    buffers[index].size = least_bytes + next_random(&random) % (most_bytes - least_bytes);
    buffers[index].start = filled(buffers[index].size, 1);
    count_block(buffers[index].size);
}

SCENARIO(buffers_replaced_at_random) {
    measure(replace_a_buffer, size, 100, 200);
}

static const size_t phase_sizes[] = {250, 12 * MIB, 20000, 5 * MIB, 300000, 24 * MIB};

static void build_with_the_next_size(size_t total) {
    static char *blocks[48 * MIB / 250];
    static size_t phase;
    size_t size = phase_sizes[phase++ % COUNT_OF(phase_sizes)], count = total / size;
    CHECK(count <= COUNT_OF(blocks));
    fill_blocks(blocks, count, size);
    count_block(count * size);
    free_blocks(blocks, count);
    live_bytes = 0;
}

SCENARIO(phases_of_other_sizes) {
    measure(build_with_the_next_size, size, 2 * COUNT_OF(phase_sizes), 4 * COUNT_OF(phase_sizes));
}
