/* Which program a collector's process runs, and where that has its root. */
#include "inspect/collector_state.h"
#include "inspect/locate.h"

#include <errno.h>

void gh_forget_books(struct gh_collector *collector) {
    gh_heap_snapshot_clear(&collector->snapshot.heap);
    gh_profile_snapshot_clear(&collector->snapshot.profile);
    gh_profile_reader_free(&collector->profile);
    gh_pins_free(&collector->pins);
    collector->snapshot.mapping_row_count = 0;
    gh_access_reader_close(&collector->access);
    collector->snapshot.access = NULL;
    collector->sites_ms = collector->deep_ms = 0;
}

void gh_begin_image(struct gh_collector *collector) {
    gh_forget_books(collector);
    gh_threads_free(&collector->threads);
    collector->exact.list.used_bytes = 0;
    collector->snapshot.crash = NULL;
    collector->snapshot.image++;
    collector->root_address = 0;
    collector->searched_code = 0;
    collector->has_root = false;
    collector->root.loaded_ns = 0;
}

enum gh_inspect_error gh_follow_process(struct gh_collector *collector) {
    struct gh_process now;
    const struct gh_process *before = &collector->process;
    enum gh_inspect_error error =
        collector->source.facts->process(&now, &collector->source, &collector->lines);
    if (error || now.started_ticks != before->started_ticks)
        return error ? error : GH_INSPECT_DEAD;
    /* The kernel shows no stack address in the middle of an exec, or to a reader without permission. */
    collector->is_in_exec = now.stack_start == 0 || now.code_start == 0;
    if (now.stack_start == 0) {
        now.code_start = before->code_start;
        now.stack_start = before->stack_start;
    }
    if (!collector->source.is_self && before->stack_start != 0 &&
        (now.code_start != before->code_start || now.stack_start != before->stack_start))
        gh_begin_image(collector);
    collector->process = now;
    return GH_INSPECT_OK;
}

static enum gh_inspect_error search_for_root(struct gh_collector *collector) {
    int error =
        collector->source.facts->mappings(&collector->mappings, &collector->source, &collector->lines, false);
    if (error)
        return gh_collector_explain(collector, error);
    uint64_t code = gh_code_fingerprint(&collector->mappings);
    long address =
        code == collector->searched_code ? 0 : gh_locate_root(&collector->source, &collector->mappings);
    if (address < 0)
        return gh_collector_explain(collector, address);
    collector->root_address = (uintptr_t)address;
    collector->searched_code = address == 0 ? code : 0;
    if (address == 0 && !collector->source.is_core && gh_is_being_loaded(&collector->mappings))
        return GH_INSPECT_NOT_STARTED;
    return address == 0 ? GH_INSPECT_NO_LIBRARY : GH_INSPECT_OK;
}

static enum gh_inspect_error read_root(struct gh_collector *collector) {
    struct gh_root root;
    struct gh_piece piece = {collector->root_address, &root, sizeof root};
    long result = collector->source.read(&collector->source, &piece, 1);
    if (result < 0 && result != -EFAULT)
        return gh_collector_explain(collector, result);
    if (result != 1 || root.magic != GH_ROOT_MAGIC) {
        /* The loader maps the library's data a moment after its note. */
        const struct gh_mapping *mapping = gh_mapping_at(&collector->mappings, collector->root_address);
        return result == 1 && mapping && mapping->writable ? GH_INSPECT_CORRUPT : GH_INSPECT_NOT_STARTED;
    }
    root.version[sizeof root.version - 1] = '\0';
    gh_format(collector->snapshot.library_version, GH_NAME_TEXT, "%s", root.version);
    if (root.layout != GH_LAYOUT_STAMP)
        return GH_INSPECT_OTHER_VERSION;
    if (collector->root.loaded_ns != 0 && collector->root.loaded_ns != root.loaded_ns) {
        gh_begin_image(collector);
        collector->root_address = piece.address;
    }
    collector->root = root;
    gh_format(collector->snapshot.malloc_from, GH_NAME_TEXT, "%.*s", GH_ROOT_FILE_TEXT, root.malloc_from);
    gh_format(collector->snapshot.malloc_replaced, GH_NAME_TEXT, "%.*s", GH_ROOT_FILE_TEXT,
              root.malloc_replaced);
    collector->heap.address = (uintptr_t)root.heap;
    collector->profile.address = (uintptr_t)root.profile;
    return GH_INSPECT_OK;
}

enum gh_inspect_error gh_find_root(struct gh_collector *collector) {
    collector->snapshot.library_version[0] = '\0';
    collector->snapshot.malloc_from[0] = collector->snapshot.malloc_replaced[0] = '\0';
    if (collector->root_address != 0) {
        enum gh_inspect_error error = read_root(collector);
        if (!error || collector->source.is_self)
            return error;
    }
    enum gh_inspect_error error = search_for_root(collector);
    return error ? error : read_root(collector);
}
