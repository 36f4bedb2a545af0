/* Prints what a --fields process has collected, as the command reads it before it names anything. One line
 * of JSON for each line of input. */
#include "cli/probes/fields/instructions.h"
#include "inspect/inspect.h"

#include <jansson.h>
#include <stdlib.h>

static json_t *counter_json(const struct gh_field_counts *counts, const struct gh_counter *counter) {
    static const char *const memories[] = {"heap", "global", "thread", "stack", "other"};
    static const char *const kinds[] = {"plain", "atomic", "copy",   "fill", "compare",
                                        "text",  "io",     "assign", "clear"};
    const struct gh_group *group = gh_counter_group(counts, counter);
    struct gh_instruction instruction;
    gh_read_instruction(counts, counter, &instruction);
    json_t *points = json_array();
    for (size_t i = 0; i < instruction.point_count; i++)
        json_array_append_new(points, json_pack("[II]", (json_int_t)instruction.points[i].offset,
                                                (json_int_t)instruction.points[i].count));
    const char *module = "";
    for (size_t i = 0; i < counts->module_count; i++)
        if (counter->pc >= counts->modules[i].start && counter->pc < counts->modules[i].end)
            module = counts->modules[i].path;
    return json_pack("{ss ss ss sb sb sI sI sI sI sI sI so}", "module", module, "memory",
                     memories[group->memory], "kind", kinds[counter->kind], "is_write", counter->is_write,
                     "is_sampled", counter->is_sampled, "total", (json_int_t)instruction.total, "address",
                     (json_int_t)counter->address, "longest", (json_int_t)counter->longest_bytes, "size",
                     (json_int_t)group->size_bytes, "blocks", (json_int_t)group->blocks, "block_bytes",
                     (json_int_t)gh_group_total_bytes(group), "points", points);
}

/* For each burst, its first address, and how often an access is not just after the one before. */
static json_t *bursts_json(const struct gh_bursts *bursts) {
    json_t *list = json_array();
    for (size_t i = 0; i < bursts->count; i++) {
        const struct gh_burst_view *burst = &bursts->items[i];
        int jumps = 0;
        for (size_t at = 1; at < burst->count; at++)
            jumps += (uint64_t)burst->accesses[at].address !=
                     (uint64_t)burst->accesses[at - 1].address + burst->accesses[at - 1].bytes;
        json_array_append_new(list, json_pack("{sI sI si sb}", "count", (json_int_t)burst->count, "address",
                                              (json_int_t)burst->accesses[0].address, "jumps", jumps,
                                              "continues", burst->continues));
    }
    return list;
}

int main(int count, char **arguments) {
    struct gh_collector *collector;
    if (count != 2 || gh_collector_open((int)strtol(arguments[1], NULL, 10), &collector) != GH_INSPECT_OK)
        return 1;
    while (getchar() != EOF) {
        struct gh_snapshot *snapshot;
        if (gh_collect(collector, GH_DEPTH_DEEP, &snapshot) != GH_INSPECT_OK || snapshot->access == NULL)
            return 1;
        const struct gh_field_counts *counts = &snapshot->access->fields;
        json_t *counters = json_array();
        for (size_t i = 0; i < counts->counter_count; i++)
            if (gh_counter_group(counts, &counts->counters[i]) != NULL)
                json_array_append_new(counters, counter_json(counts, &counts->counters[i]));
        struct gh_bursts bursts;
        gh_read_bursts(counts, &bursts);
        json_t *all = json_pack("{so so sI}", "counters", counters, "bursts", bursts_json(&bursts),
                                "accesses", (json_int_t)bursts.run_accesses);
        json_dumpf(all, stdout, JSON_COMPACT);
        json_decref(all);
        puts("");
        fflush(stdout);
    }
    gh_collector_close(collector);
    return 0;
}
