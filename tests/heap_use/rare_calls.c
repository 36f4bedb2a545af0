/* The work of calls that programs make seldom or in an odd place. */
#include "instructions.h"
#include "support.h"

static void serve_requests(size_t number) {
    use_many_sizes(number, 500, 4 * KIB);
}

/* A child faults on each page that it writes to. The parent's time goes into copying page tables. */
SCENARIO(fork_beside_idle_threads) {
    start_idle_pool(size, serve_requests);
    print_figure("page_tables", status_number("VmPTE:") * KIB);
    pid_t child = fork();
    if (child == 0) {
        free(filled(100, 1));
        print_figure("child_faults", thread_page_faults());
        _exit(0);
    }
    CHECK(child_succeeds(child));
}

enum { LATE_BLOCKS = 40, LATE_BYTES = 64 };
static pthread_key_t late_key;

static void free_and_allocate(char **blocks) {
    free_blocks(blocks, LATE_BLOCKS);
    for (size_t i = 0; i < LATE_BLOCKS; i++)
        free(hide(malloc(LATE_BYTES)));
    for (size_t i = 0; i < LATE_BLOCKS; i++)
        CHECK((blocks[i] = malloc(LATE_BYTES)));
}

static void allocate_late(void *blocks) {
    for (int round = 0; round < 100; round++)
        free_and_allocate(blocks);
    mark_start();
    free_and_allocate(blocks);
    mark_end();
}

static void *leave_blocks_to_destructor(void *blocks) {
    fill_blocks(blocks, LATE_BLOCKS, LATE_BYTES);
    CHECK(pthread_setspecific(late_key, blocks) == 0);
    return NULL;
}

/* The key is younger than the allocator's, so its destructor runs later. */
static void end_a_thread(size_t size) {
    free(filled(size, 1));
    CHECK(pthread_key_create(&late_key, allocate_late) == 0);
    join_thread(start_thread(leave_blocks_to_destructor, (void *)pointer_array(LATE_BLOCKS)));
}

SCENARIO(calls_in_a_late_destructor) {
    print_instructions(end_a_thread, LATE_BYTES);
}

static void describe_heap_of(size_t count) {
    enum { BYTES = 24 };
    for (size_t i = 0; i < count; i++)
        CHECK(hide(malloc(BYTES)));
    CHECK(mallinfo2().uordblks >= count * BYTES);
    mark_start();
    hide_size(mallinfo2().uordblks);
    mark_end();
}

SCENARIO(mallinfo2_of_blocks) {
    print_instructions(describe_heap_of, size);
}
