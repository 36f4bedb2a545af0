#include "cli/probes/blocks/own.h"

#include "base/sys.h"
#include "cli/common/memory.h"
#include "inspect/access_snapshot.h"
#include "inspect/parts.h"

#include <elf.h>

enum { MAX_SEGMENTS = 64 };

struct gathered {
    struct gh_range *ranges;
    size_t count, capacity;
};

static void add(struct gathered *own, uint64_t start, uint64_t bytes) {
    if (start != 0 && bytes != 0 && start + bytes > start)
        *GH_APPEND(own->ranges, own->count, own->capacity) = (struct gh_range){start, start + bytes};
}

/* The mapping with the header of the file that `address` lies in, if that is a shared library of ours. In a
 * program that was linked with the archive, our globals lie among its own. */
static const struct gh_mapping *library_header(const struct gh_mappings *mappings, uintptr_t address) {
    const struct gh_mapping *mapping = gh_mapping_at(mappings, address);
    const char *path = mapping ? gh_mapping_path(mappings, mapping) : "";
    if (!mapping || strncmp(lbasename(path), "libglassheap", strlen("libglassheap")) != 0 ||
        !strstr(lbasename(path), ".so"))
        return NULL;
    for (size_t left = (size_t)(mapping - (const struct gh_mapping *)mappings->list.data) + 1; left > 0;
         left--) {
        mapping = (const struct gh_mapping *)mappings->list.data + left - 1;
        if (mapping->offset == 0 && strcmp(gh_mapping_path(mappings, mapping), path) == 0)
            return mapping;
    }
    return NULL;
}

static void add_globals(struct gathered *own, const struct gh_source *source,
                        const struct gh_mapping *first) {
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    if (!first || !gh_source_read(source, first->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MAX_SEGMENTS ||
        !gh_source_read(source, first->start + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (segments[i].p_type == PT_LOAD && segments[i].p_flags & PF_W) {
            uint64_t start = gh_align_down(first->start + segments[i].p_vaddr, gh_page_bytes());
            uint64_t end = first->start + segments[i].p_vaddr + segments[i].p_memsz;
            add(own, start, gh_align_up(end, gh_page_bytes()) - start);
        }
}

static bool add_claims(struct gathered *own, const struct gh_heap_reader *heap, const struct gh_root *root,
                       const struct gh_profile_books *profile) {
    struct gh_profile_range shadow[GH_ACCESS_RANGES];
    size_t shadow_count =
        root->access ? gh_access_ranges(heap->source, (uintptr_t)root->access, shadow, GH_ACCESS_RANGES) : 0;
    struct gh_buffer claims = {0};
    bool has_room = gh_claim_heap(&claims, heap) &&
                    gh_claim_ranges(&claims, profile->ranges, GH_PROFILE_RANGES, GH_PART_PROFILER) &&
                    gh_claim_ranges(&claims, shadow, shadow_count, GH_PART_SHADOW);
    const struct gh_claim *list = claims.data;
    uint64_t page_map = (uintptr_t)heap->books.page_map;
    /* A claim is of whole pages, and the page map shares its outer ones with other globals. */
    for (size_t i = 0; i < GH_BUFFER_COUNT(claims, struct gh_claim); i++)
        if (page_map < list[i].start || page_map >= list[i].end)
            add(own, list[i].start, list[i].end - list[i].start);
    add(own, page_map, GH_LEAF_COUNT * sizeof(uintptr_t));
    gh_buffer_free(&claims);
    return has_room;
}

bool gh_list_own_ranges(struct gh_block_list *list, const struct gh_heap_reader *heap, uintptr_t root_address,
                        const struct gh_root *root, const struct gh_profile_books *profile,
                        const struct gh_mappings *mappings) {
    struct gathered own = {0};
    bool has_room = add_claims(&own, heap, root, profile);
    add(&own, root_address, sizeof *root);
    add(&own, (uintptr_t)root->heap, sizeof *root->heap);
    add(&own, (uintptr_t)root->profile, sizeof *root->profile);
    add(&own, (uintptr_t)root->mappings, sizeof *root->mappings);
    add(&own, (uintptr_t)root->misuse, sizeof *root->misuse);
    if (mappings) {
        add_globals(&own, heap->source, library_header(mappings, root_address));
        add_globals(&own, heap->source, library_header(mappings, (uintptr_t)root->access));
        const struct gh_mapping *each = mappings->list.data;
        for (size_t i = 0; i < gh_mappings_count(mappings); i++)
            if (each[i].kind == GH_MAPPING_SCRATCH)
                add(&own, each[i].start, each[i].end - each[i].start);
    }
    list->own = own.ranges;
    list->own_count = gh_ranges_settle(own.ranges, own.count);
    return has_room;
}
