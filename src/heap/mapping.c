#include "heap/mapping.h"

#include "base/sys.h"
#include "heap/guard.h"

static char *outer_start(const struct gh_cache_entry *entry) {
    return (char *)entry->mapping - gh_page_bytes();
}

static size_t outer_bytes(size_t mapping_bytes) {
    return mapping_bytes + 2 * gh_page_bytes();
}

static void install_guards(struct gh_cache_entry *entry) {
    uintptr_t end = entry->mapping + entry->mapping_bytes;
    gh_guard_install((uintptr_t)outer_start(entry), gh_page_bytes());
    entry->guarded = gh_guard_install(end, gh_page_bytes());
    /* A guard keeps the 2 MiB around it from becoming a huge page, and so the canary from faulting one in. */
    if (end % (2 * GH_MIB) == 0 || !entry->guarded)
        gh_advise(outer_start(entry), outer_bytes(entry->mapping_bytes), MADV_NOHUGEPAGE);
}

bool gh_mapping_create(struct gh_cache_entry *entry, size_t bytes) {
    /* Without MAP_NORESERVE, so that the kernel refuses an absurd size as it does for glibc. */
    char *start = gh_map(NULL, outer_bytes(bytes), PROT_READ | PROT_WRITE, 0);
    if (!start)
        return false;
    *entry = (struct gh_cache_entry){.mapping = (uintptr_t)start + gh_page_bytes(), .mapping_bytes = bytes};
    install_guards(entry);
    return true;
}

void gh_mapping_destroy(const struct gh_cache_entry *entry) {
    if (!entry->released)
        gh_guard_forget(2);
    /* At the limit of mappings the kernel cannot split one; the pages can still go. */
    if (!gh_unmap(outer_start(entry), outer_bytes(entry->mapping_bytes)))
        gh_advise(outer_start(entry), outer_bytes(entry->mapping_bytes), MADV_DONTNEED);
}

bool gh_mapping_resize(struct gh_cache_entry *entry, size_t bytes) {
    /* mremap takes one kernel mapping, and the old end must not stay a guard. */
    bool front_open = gh_guard_remove((uintptr_t)outer_start(entry), gh_page_bytes());
    bool back_open = gh_guard_remove(entry->mapping + entry->mapping_bytes, gh_page_bytes());
    char *start = front_open && back_open
                      ? gh_remap(outer_start(entry), outer_bytes(entry->mapping_bytes), outer_bytes(bytes))
                      : NULL;
    if (start) {
        entry->mapping = (uintptr_t)start + gh_page_bytes();
        entry->mapping_bytes = bytes;
    }
    install_guards(entry);
    entry->guarded |= !start && !back_open;
    return start != NULL;
}

bool gh_mapping_release(struct gh_cache_entry *entry) {
    if (!gh_map(outer_start(entry), outer_bytes(entry->mapping_bytes), PROT_NONE, MAP_FIXED))
        return false;
    gh_guard_forget(2);
    entry->released = true;
    entry->guarded = false;
    return true;
}

bool gh_mapping_revive(struct gh_cache_entry *entry) {
    if (!gh_protect(outer_start(entry), outer_bytes(entry->mapping_bytes), PROT_READ | PROT_WRITE))
        return false;
    entry->released = false;
    install_guards(entry);
    return true;
}
