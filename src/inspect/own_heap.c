#include "inspect/census.h"
#include "inspect/inspect.h"

struct scratch {
    struct gh_source source;
    struct gh_heap_reader reader;
    struct gh_census census;
};

bool gh_count_own_heap(const struct gh_root *root, struct gh_heap_snapshot *heap) {
    struct gh_buffer buffer = {0};
    if (!gh_buffer_resize(&buffer, sizeof(struct scratch)))
        return false;
    struct scratch *scratch = buffer.data;
    gh_source_of_own_memory(&scratch->source);
    scratch->reader.source = &scratch->source;
    scratch->reader.address = (uintptr_t)root->heap;
    scratch->census.reader = &scratch->reader;
    scratch->census.heap = heap;
    bool counted = gh_heap_read_lists(&scratch->reader) == GH_INSPECT_OK &&
                   gh_census_take(&scratch->census) == GH_INSPECT_OK &&
                   gh_heap_read_counters(&scratch->reader, heap, true) == GH_INSPECT_OK;
    gh_heap_reader_free(&scratch->reader);
    gh_buffer_free(&buffer);
    return counted;
}
