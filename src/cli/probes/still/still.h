/* A process at one instant: its threads' registers, its mappings, its blocks and its bytes.
 *
 * That is a core file; or a forked copy, while the process runs on; or, where a copy could do harm, the
 * process itself, held stopped. The thread that opens it must close it. */
#ifndef GH_CLI_PROBES_STILL_STILL_H
#define GH_CLI_PROBES_STILL_STILL_H

#include "cli/probes/blocks/blocks.h"
#include "cli/probes/core/core.h"
#include "cli/probes/still/epoll.h"
#include "inspect/inspect.h"

struct gh_still {
    struct gh_source source; /* for bytes alone */
    const struct gh_mappings *mappings;
    struct gh_block_list blocks;
    struct gh_core_thread *threads; /* their words start with the general registers */
    size_t thread_count;
    uintptr_t root_address;
    struct gh_epoll_words epoll;
    const struct gh_core_facts *core; /* NULL for a process */
    uint64_t paused_ns;               /* final after gh_still_let_go */
    char *why_paused;                 /* NULL unless it is held stopped */
    struct gh_hold *hold;
};

/* Gives NULL, or a phrase to free. Close it either way. */
char *gh_still_open(struct gh_still *still, struct gh_collector *collector,
                    const struct gh_snapshot *snapshot);
/* Ends the reading of bytes. False if they did not last until now, so that some were missed. */
bool gh_still_let_go(struct gh_still *still);
void gh_still_close(struct gh_still *still);

/* Calls `visit` with the touched parts of a range, in order. The rest holds no pointers. The range is of
 * whole words, and in one mapping if `is_shared`. */
typedef void gh_words_visitor(void *context, uint64_t address, const uint64_t *words, size_t count);
void gh_still_visit(struct gh_still *still, struct gh_range range, bool is_shared, gh_words_visitor *visit,
                    void *context);
/* The same into `copy`, with zeroes for the rest. */
void gh_still_read(struct gh_still *still, struct gh_range range, uint64_t *copy);

#endif
