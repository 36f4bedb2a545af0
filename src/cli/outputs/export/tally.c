#include "cli/outputs/export/tally.h"

#include "cli/common/memory.h"

static int heaviest_first(const void *left, const void *right) {
    const struct gh_tally_entry *a = left;
    const struct gh_tally_entry *b = right;
    if (a->sum != b->sum)
        return a->sum > b->sum ? -1 : 1;
    return strcmp(a->name, b->name);
}

struct gh_tally gh_tally_sites(const struct gh_view *view, enum gh_measure measure, bool with_mappings,
                               void (*add_name)(struct gh_bytes *text, const struct gh_view_site *site)) {
    struct gh_tally tally = {0};
    struct gh_bytes name = {0};
    for (size_t i = 0; i < view->site_count; i++) {
        uint64_t figure = gh_exported_measure(&view->sites[i], measure);
        if (figure == 0 || !gh_is_measured(figure) || (view->sites[i].totals.is_mapping && !with_mappings))
            continue;
        name.length = 0;
        add_name(&name, &view->sites[i]);
        size_t index = gh_key_index(&tally.names, name.data, name.length);
        if (index >= tally.count)
            GH_APPEND(tally.entries, tally.count, tally.capacity)->name = tally.names.keys[index]->data;
        tally.entries[index].sum += figure;
    }
    free(name.data);
    if (tally.count > 0)
        qsort(tally.entries, tally.count, sizeof *tally.entries, heaviest_first);
    return tally;
}

void gh_tally_free(struct gh_tally *tally) {
    free(tally->entries);
    gh_key_table_free(&tally->names);
}
