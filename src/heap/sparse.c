#include "heap/sparse.h"

#include "heap/page_map.h"

enum { CAPACITY = 8192, NEARLY_FULL = CAPACITY - 256 };

struct gh_lock gh_sparse_lock;

static uint32_t numbers[CAPACITY] GH_GUARDED_BY(gh_sparse_lock);
static uint8_t lengths[CAPACITY] GH_GUARDED_BY(gh_sparse_lock);
static unsigned oldest GH_GUARDED_BY(gh_sparse_lock);
static unsigned count GH_GUARDED_BY(gh_sparse_lock);
static size_t queued_units GH_GUARDED_BY(gh_sparse_lock);

bool gh_sparse_push(uint32_t unit_number, unsigned units) {
    gh_lock(&gh_sparse_lock);
    bool room = count < CAPACITY;
    if (room) {
        unsigned index = (oldest + count++) % CAPACITY;
        numbers[index] = unit_number;
        lengths[index] = (uint8_t)units;
        queued_units += units;
    }
    gh_unlock(&gh_sparse_lock);
    return room;
}

struct gh_unit *gh_sparse_pop(size_t kept_bytes) {
    struct gh_unit *span = NULL;
    gh_lock(&gh_sparse_lock);
    if (gh_units_to_bytes(queued_units) > kept_bytes || count > NEARLY_FULL) {
        span = gh_unit_numbered(numbers[oldest]);
        queued_units -= lengths[oldest];
        oldest = (oldest + 1) % CAPACITY;
        count--;
    }
    gh_unlock(&gh_sparse_lock);
    return span;
}
