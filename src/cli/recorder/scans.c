/* `run --leaks`: scans a process while it waits at a mark or at its exit. */
#include "cli/probes/graph/scan.h"
#include "cli/recorder/recorder_state.h"

void gh_target_scan(const struct gh_target *target, struct gh_snapshot *snapshot,
                    struct gh_target_scan *scan) {
    scan->result = gh_scan_leaks(target->collector, snapshot, &scan->problem);
    if (scan->result != NULL)
        return;
    /* A scan that failed is stored too, so that no gate takes an earlier one for the last. */
    scan->failure = (struct gh_leaks){.incomplete = scan->problem};
    for (const struct gh_model_field *field = gh_leaks_fields; field->column != NULL; field++)
        if (field->type == GH_FIELD_FIGURE)
            *(uint64_t *)((char *)&scan->failure + field->offset) = GH_UNMEASURED;
    snapshot->leaks = &scan->failure;
}

void gh_target_end_scan(struct gh_snapshot *snapshot, struct gh_target_scan *scan) {
    snapshot->leaks = NULL;
    gh_scan_free(scan->result);
    free(scan->problem);
}
