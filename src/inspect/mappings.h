/* The target's mappings, from maps or smaps. They are in order and never overlap, also when the target
 * changed them while the file was read. */
#ifndef GH_INSPECT_MAPPINGS_H
#define GH_INSPECT_MAPPINGS_H

#include "inspect/buffer.h"
#include "inspect/lines.h"

enum gh_mapping_kind {
    GH_MAPPING_ANONYMOUS,
    GH_MAPPING_FILE,
    GH_MAPPING_SHARED_MEMORY,
    GH_MAPPING_FIRST_STACK,
    GH_MAPPING_SCRATCH, /* a collector's buffer */
};

struct gh_mapping {
    uint64_t start, end;
    uint64_t offset, device, inode;
    uint64_t resident_bytes;  /* this and the next are from smaps alone */
    uint64_t anonymous_bytes; /* of those, the ones that no file backs */
    uint64_t pss_bytes, private_bytes, shared_bytes, swap_bytes, huge_bytes, hugetlb_bytes; /* likewise */
    uint64_t touched_bytes; /* likewise: since the referenced bits were cleared */
    size_t path_at;
    enum gh_mapping_kind kind;
    bool readable, writable, executable, shared;
    bool is_deleted; /* its file is */
    /* From smaps alone. A fork leaves an unforked one out or wipes it; a watched one is under userfaultfd. */
    bool is_device, is_unforked, is_watched, is_locked;

    /* Of an anonymous one: what inspect/parts.c found resident, and not the library's. */
    uint64_t programs_bytes;

    /* For inspect/residency.c. */
    bool reconciled;
    uint64_t doubtful_pages, real_pages, carry;
};

struct gh_mappings {
    struct gh_buffer list; /* struct gh_mapping */
    struct gh_buffer paths;
    uint64_t pss_bytes, swap_bytes, huge_bytes, hugetlb_bytes;
    uint64_t private_bytes, fork_shared_bytes, backed_mapped_bytes;
};

/* From smaps, or without `with_sizes` from maps. Gives 0 or a negated error. */
int gh_mappings_read(struct gh_mappings *mappings, const struct gh_source *source, struct gh_lines *lines,
                     bool with_sizes);
/* For a list from maps, once its sizes have been filled in. */
void gh_mappings_conclude(struct gh_mappings *mappings, const struct gh_source *source,
                          struct gh_lines *lines);
/* For the touched bytes, which only smaps has. If a mapping keeps growing, the list ends with it, and `rest`
 * sums up what lies above; otherwise that is empty. There are no totals. Gives 0 or a negated error. */
int gh_mappings_read_touched(struct gh_mappings *mappings, const struct gh_source *source,
                             struct gh_lines *lines, struct gh_mapping *rest);
/* By the name that the kernel gives it. */
enum gh_mapping_kind gh_mapping_kind_of(const char *path, bool shared);
/* For another source: begin, add each mapping by rising address, and end. False if there is no memory. */
bool gh_mappings_begin(struct gh_mappings *mappings);
bool gh_mappings_add(struct gh_mappings *mappings, const struct gh_mapping *mapping, const char *path);
void gh_mappings_end(struct gh_mappings *mappings);
void gh_mappings_free(struct gh_mappings *mappings);

GH_INLINE size_t gh_mappings_count(const struct gh_mappings *mappings) {
    return GH_BUFFER_COUNT(mappings->list, struct gh_mapping);
}

/* The first mapping that ends after the address, or NULL. */
struct gh_mapping *gh_mapping_from(const struct gh_mappings *mappings, uint64_t address);
/* The mapping that holds the address, or NULL. */
struct gh_mapping *gh_mapping_at(const struct gh_mappings *mappings, uint64_t address);
/* Empty unless the mapping is of a file. Without " (deleted)". */
const char *gh_mapping_path(const struct gh_mappings *mappings, const struct gh_mapping *mapping);
/* The same for any kind: also "[heap]", "/dev/shm/cache" and the like. */
const char *gh_mapping_name(const struct gh_mappings *mappings, const struct gh_mapping *mapping);

#endif
