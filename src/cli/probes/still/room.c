#include "cli/probes/still/room.h"

#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/common/words.h"
#include "inspect/cgroup.h"
#include "inspect/heap_reader.h"
#include "inspect/mappings.h"

#include <unistd.h>

enum { BYTES_PER_BLOCK = 32, FIXED_BYTES = 8 << 20, SMALL_BYTES = 8 << 20, MOST_SAVED_BYTES = 32 << 20 };

bool gh_may_hold_pointers(const struct gh_mappings *mappings, const struct gh_mapping *mapping) {
    const char *path = gh_mapping_path(mappings, mapping);
    bool is_device = mapping->is_device || (mapping->shared && strncmp(path, "/dev/", 5) == 0 &&
                                            strncmp(path, "/dev/hugepages/", 15) != 0);
    if (is_device || mapping->kind == GH_MAPPING_SCRATCH)
        return false;
    return mapping->writable || mapping->anonymous_bytes > 0 || mapping->swap_bytes > 0 ||
           (mapping->kind == GH_MAPPING_SHARED_MEMORY && mapping->resident_bytes > 0);
}

bool gh_escapes_copy(const struct gh_mappings *mappings, const struct gh_mapping *mapping) {
    return (mapping->shared || mapping->is_unforked) && gh_may_hold_pointers(mappings, mapping);
}

/* The kernel can take back page cache, though not all at once. */
static uint64_t room_in(struct gh_cgroup group) {
    if (!gh_is_measured(group.limit_bytes))
        return UINT64_MAX;
    return gh_minus_or_zero(group.limit_bytes + gh_or_zero(group.page_cache_bytes) / 2,
                            gh_or_zero(group.current_bytes));
}

/* A group with the same limit and a use so near is the same group, or as good as. */
static bool shares_limit(struct gh_cgroup theirs) {
    struct {
        struct gh_source source;
        struct gh_cgroup_place place;
        struct gh_lines lines;
    } *own = xcalloc(1, sizeof *own);
    gh_source_of_process(&own->source, getpid());
    gh_cgroup_find(&own->place, &own->source, &own->lines);
    struct gh_cgroup ours = gh_cgroup_read(&own->place, &own->source, &own->lines);
    free(own);
    return gh_is_measured(ours.limit_bytes) && ours.limit_bytes == theirs.limit_bytes &&
           ours.current_bytes >= theirs.current_bytes / 2;
}

static uint64_t own_need(const struct gh_snapshot *snapshot) {
    uint64_t blocks = gh_is_measured(snapshot->heap.live_blocks) ? snapshot->heap.live_blocks
                                                                 : gh_or_zero(snapshot->rss.heap_bytes) / 64;
    return FIXED_BYTES + blocks * BYTES_PER_BLOCK;
}

static uint64_t available_bytes(void) {
    char *text = gh_read_file(NULL, "/proc/meminfo");
    char *field = text ? strstr(text, "MemAvailable:") : NULL;
    uint64_t bytes =
        field && gh_take_prefix(&field, "MemAvailable:") ? gh_take_kilobytes(&field) : UINT64_MAX;
    free(text);
    return bytes;
}

char *gh_why_no_scan(struct gh_collector *collector, const struct gh_snapshot *snapshot) {
    struct gh_cgroup group = gh_collector_cgroup(collector);
    uint64_t need = own_need(snapshot), available = available_bytes();
    if (room_in(group) < need && shares_limit(group))
        return xasprintf(
            "the scan needs about %s, and the cgroup that it would share with the process has %s "
            "left; run glassheap outside that cgroup",
            gh_size_words(need).text, gh_size_words(room_in(group)).text);
    if (available < need)
        return xasprintf("the scan needs about %s, and this machine has %s left; scan a core file elsewhere",
                         gh_size_words(need).text, gh_size_words(available).text);
    return NULL;
}

static bool is_commit_strict(void) {
    char *mode = gh_read_file(NULL, "/proc/sys/vm/overcommit_memory");
    bool is_strict = mode && *mode == '2';
    free(mode);
    return is_strict;
}

/* Those are the library's own use of userfaultfd, in which no thread serves faults. */
static bool is_among_holes(const struct gh_collector *collector, const struct gh_mapping *mapping) {
    struct gh_guarded_books books;
    return gh_read_guarded_books(gh_collector_source(collector), gh_collector_root_address(collector),
                                 &books) &&
           mapping->start - books.areas[GH_AREA_HOLES].start < books.areas[GH_AREA_HOLES].bytes;
}

char *gh_why_no_copy(struct gh_collector *collector, const struct gh_snapshot *snapshot,
                     const struct gh_mappings *mappings) {
    const struct gh_mapping *list = mappings->list.data;
    uint64_t private_bytes = 0, saved_bytes = 0;
    for (size_t i = 0; i < gh_mappings_count(mappings); i++) {
        const struct gh_mapping *mapping = &list[i];
        uint64_t touched = mapping->resident_bytes + mapping->swap_bytes + mapping->hugetlb_bytes;
        if (mapping->is_watched && !is_among_holes(collector, mapping))
            return xstrdup("it handles its own page faults with userfaultfd, which a copy would disturb");
        if (gh_escapes_copy(mappings, mapping))
            saved_bytes += touched;
        else if (mapping->hugetlb_bytes || (mapping->is_locked && mapping->anonymous_bytes > GH_MIB))
            return xstrdup(
                "it has locked memory or reserved huge pages, which would fault again after a copy");
        private_bytes += mapping->anonymous_bytes + mapping->swap_bytes;
    }
    if (private_bytes + saved_bytes < SMALL_BYTES)
        return xstrdup("it is too small to be worth a copy");
    if (saved_bytes > MOST_SAVED_BYTES)
        return xasprintf("%s of its memory is shared or not inherited, which a copy would not preserve",
                         gh_size_words(saved_bytes).text);
    /* The program may write to every page while the copy lasts, and page tables are copied at once. */
    uint64_t need = private_bytes + private_bytes / 64 + saved_bytes + own_need(snapshot);
    uint64_t room = room_in(gh_collector_cgroup(collector)), available = available_bytes();
    if (GH_MIN(room, available) < need)
        return xasprintf("a copy could take %s, and %s has %s left", gh_size_words(need).text,
                         room < available ? "its cgroup" : "this machine",
                         gh_size_words(GH_MIN(room, available)).text);
    return is_commit_strict() ? xstrdup("a copy would count against the machine's commit limit") : NULL;
}
