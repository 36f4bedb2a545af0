/* A first-level data cache: set-associative, least recently used out, and a write loads its line. */
#ifndef GH_CLI_PROBES_FIELDS_CACHE_MODEL_H
#define GH_CLI_PROBES_FIELDS_CACHE_MODEL_H

#include "base/compiler.h"

enum {
    GH_CACHE_BYTES = 32 * 1024,
    GH_CACHE_WAYS = 8,
    GH_CACHE_LINE_BYTES = 64,
    GH_CACHE_LINES = GH_CACHE_BYTES / GH_CACHE_LINE_BYTES,
};

/* Starts zeroed. */
struct gh_cache_model {
    uint64_t sets[GH_CACHE_LINES / GH_CACHE_WAYS][GH_CACHE_WAYS]; /* lines plus 1, the latest first */
};

/* Gives the number of lines that missed. `bytes` is not 0. */
static inline unsigned gh_cache_access(struct gh_cache_model *cache, uint64_t address, uint64_t bytes) {
    unsigned misses = 0;
    for (uint64_t line = address / GH_CACHE_LINE_BYTES; line <= (address + bytes - 1) / GH_CACHE_LINE_BYTES;
         line++) {
        uint64_t *set = cache->sets[line % GH_COUNT_OF(cache->sets)], moving = line + 1;
        for (size_t way = 0; way < GH_CACHE_WAYS; way++) {
            uint64_t displaced = set[way];
            set[way] = moving;
            moving = displaced;
            if (moving == line + 1)
                break;
        }
        misses += moving != line + 1;
    }
    return misses;
}

#endif
