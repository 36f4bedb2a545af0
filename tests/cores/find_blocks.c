/* find_blocks PID ADDRESS...: prints the list's totals, and for each address the live block that has it, its
 * size, whether it was sampled and whether the address is the library's. */
#include "cli/probes/blocks/blocks.h"
#include "inspect/inspect.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    struct gh_collector *collector;
    struct gh_snapshot *snapshot;
    struct gh_block_list list;
    if (count < 2 || gh_collector_open((int)strtol(arguments[1], NULL, 10), &collector) ||
        gh_collect(collector, GH_DEPTH_SITES, &snapshot) ||
        gh_block_list_read(&list, gh_collector_source(collector), gh_collector_root_address(collector),
                           gh_collector_mappings(collector)))
        return 1;
    printf("%" PRIu64 " %" PRIu64 " %zu\n", list.live_blocks, list.live_bytes, list.unlisted_count);
    for (int i = 2; i < count; i++) {
        uint64_t address = strtoull(arguments[i], NULL, 10);
        struct gh_listed_block block;
        if (!gh_block_find(&list, address, &block) || !gh_state_is_live(block.state))
            block = (struct gh_listed_block){0};
        const struct gh_range *own = gh_range_from(list.own, list.own_count, address);
        printf("%" PRIu64 " %" PRIu64 " %d %d\n", block.address, block.size_bytes,
               gh_block_sample(&list, block.address) != NULL, own && own->start <= address);
    }
    gh_block_list_free(&list);
    gh_collector_close(collector);
    return 0;
}
