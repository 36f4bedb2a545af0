/* What threads hold while they are idle, and after they have ended. */
#include "support.h"

static void serve_requests(size_t number) {
    use_many_sizes(number, 5000, 64 * KIB);
}

SCENARIO(idle_pool) {
    start_idle_pool(size, serve_requests);
    print_figure("idle", rss_bytes());
    malloc_trim(0);
    print_figure("trimmed", rss_bytes());
}

enum { ENTRY_BYTES = 200, ENTRIES = 20 * MIB / ENTRY_BYTES, KEEP_ONE_IN = 20 };
static char **entries;

static void leave_a_sparse_cache(size_t number) {
    uint64_t random = number;
    fill_blocks(entries, ENTRIES, ENTRY_BYTES);
    for (size_t i = 0; i < ENTRIES; i++)
        if (next_random(&random) % KEEP_ONE_IN != 0)
            free(entries[i]);
}

SCENARIO(idle_owners_of_sparse_memory) {
    entries = pointer_array(ENTRIES);
    start_idle_pool(size, leave_a_sparse_cache);
    print_figure("idle", rss_bytes());
}

static void serve_briefly(size_t number) {
    use_many_sizes(number, 100, KIB);
}

/* All the threads exist at once, so none can take over what another has left. */
SCENARIO(threads_end) {
    free(filled(100, 1));
    size_t before = rss_bytes();
    start_idle_pool(size, serve_briefly);
    end_pool();
    malloc_trim(0);
    print_figure("kept", growth(before, rss_bytes()));
}
