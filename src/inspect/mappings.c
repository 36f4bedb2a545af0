#include "inspect/mappings.h"

#include "inspect/page_counts.h"
#include "inspect/snapshot.h"

#include <errno.h>
#include <string.h>

/* Above this lie only the kernel's own pages, such as [vsyscall]. */
#define HIGHEST_ADDRESS (UINT64_C(1) << 57)

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

enum gh_mapping_kind gh_mapping_kind_of(const char *path, bool shared) {
    static const char *const shared_memory[] = {"/dev/zero", "/SYSV", "/memfd:", "/dev/shm/", "[anon_shmem:"};
    if (strcmp(path, "[stack]") == 0)
        return GH_MAPPING_FIRST_STACK;
    if (!*path || starts_with(path, "[anon:") || starts_with(path, "[heap]"))
        return shared ? GH_MAPPING_SHARED_MEMORY : GH_MAPPING_ANONYMOUS;
    for (size_t i = 0; shared && i < GH_COUNT_OF(shared_memory); i++)
        if (starts_with(path, shared_memory[i]))
            return GH_MAPPING_SHARED_MEMORY;
    return GH_MAPPING_FILE;
}

static bool keep_path(struct gh_mappings *mappings, struct gh_mapping *mapping, const char *path) {
    static const char deleted[] = " (deleted)";
    size_t length = strlen(path);
    mapping->is_deleted =
        length >= sizeof deleted && strcmp(path + length - (sizeof deleted - 1), deleted) == 0;
    if (mapping->is_deleted)
        length -= sizeof deleted - 1;
    mapping->path_at = mappings->paths.used_bytes;
    char *copy = gh_buffer_extend(&mappings->paths, length + 1);
    if (!copy)
        return false;
    memcpy(copy, path, length);
    copy[length] = '\0';
    return true;
}

/* "start-end rwxp offset major:minor inode   path". Gives the path. */
static char *parse_heading(char *line, struct gh_mapping *mapping) {
    *mapping = (struct gh_mapping){.start = gh_take_number(&line, 16)};
    gh_take_prefix(&line, "-");
    mapping->end = gh_take_number(&line, 16);
    const char *access = gh_take_word(&line);
    if (strlen(access) == 4) {
        mapping->readable = access[0] == 'r';
        mapping->writable = access[1] == 'w';
        mapping->executable = access[2] == 'x';
        mapping->shared = access[3] == 's';
    }
    mapping->offset = gh_take_number(&line, 16);
    mapping->device = gh_take_device(&line, 16);
    mapping->inode = gh_take_number(&line, 10);
    while (*line == ' ')
        line++;
    mapping->kind = gh_mapping_kind_of(line, mapping->shared);
    return line;
}

/* A mapping that grew or merged between two reads of the file comes again, and replaces what it covers. */
static struct gh_mapping *append(struct gh_mappings *mappings, const struct gh_mapping *mapping) {
    const struct gh_mapping *list = mappings->list.data;
    size_t count = gh_mappings_count(mappings);
    while (count > 0 && list[count - 1].end > mapping->start)
        count--;
    mappings->list.used_bytes = count * sizeof *mapping;
    struct gh_mapping *added = gh_buffer_extend(&mappings->list, sizeof *mapping);
    if (added)
        *added = *mapping;
    return added;
}

/* Each flag is two letters after a space. */
static void parse_flags(struct gh_mapping *mapping, const char *flags) {
    bool is_wiped = strstr(flags, " wf");
    if (is_wiped && strstr(flags, " dd") && strstr(flags, " sr"))
        mapping->kind = GH_MAPPING_SCRATCH;
    mapping->is_device = strstr(flags, " io") || strstr(flags, " pf");
    mapping->is_unforked = is_wiped || strstr(flags, " dc");
    mapping->is_watched = strstr(flags, " um") || strstr(flags, " uw") || strstr(flags, " ui");
    mapping->is_locked = strstr(flags, " lo");
}

static void parse_field(struct gh_mapping *mapping, char *line) {
    /* Most lines add nothing: KernelPageSize, MMUPageSize, THPeligible, and those with a zero. */
    static const char nothing[] = " 0 kB";
    if (*line == 'K' || *line == 'M' || *line == 'T')
        return;
    size_t length = strlen(line);
    if (length >= sizeof nothing &&
        memcmp(line + length - (sizeof nothing - 1), nothing, sizeof nothing - 1) == 0)
        return;
    if (gh_take_prefix(&line, "Rss:"))
        mapping->resident_bytes = gh_take_kilobytes(&line);
    else if (gh_take_prefix(&line, "Referenced:"))
        mapping->touched_bytes = gh_take_kilobytes(&line);
    else if (gh_take_prefix(&line, "Anonymous:"))
        mapping->anonymous_bytes = gh_take_kilobytes(&line);
    else if (gh_take_prefix(&line, "Pss:"))
        mapping->pss_bytes += gh_take_kilobytes(&line);
    else if (gh_take_prefix(&line, "Private_Clean:") || gh_take_prefix(&line, "Private_Dirty:"))
        mapping->private_bytes += gh_take_kilobytes(&line);
    else if (gh_take_prefix(&line, "Shared_Clean:") || gh_take_prefix(&line, "Shared_Dirty:"))
        mapping->shared_bytes += gh_take_kilobytes(&line);
    else if (gh_take_prefix(&line, "Swap:"))
        mapping->swap_bytes += gh_take_kilobytes(&line);
    else if (gh_take_prefix(&line, "AnonHugePages:") || gh_take_prefix(&line, "ShmemPmdMapped:") ||
             gh_take_prefix(&line, "FilePmdMapped:"))
        mapping->huge_bytes += gh_take_kilobytes(&line);
    else if (gh_take_prefix(&line, "Shared_Hugetlb:") || gh_take_prefix(&line, "Private_Hugetlb:"))
        mapping->hugetlb_bytes += gh_take_kilobytes(&line);
    else if (gh_take_prefix(&line, "VmFlags:"))
        parse_flags(mapping, line);
}

/* A file system without a disk has the major number 0. */
static bool may_be_on_tmpfs(const struct gh_mapping *mapping) {
    return mapping->kind == GH_MAPPING_FILE && mapping->shared && mapping->resident_bytes > 0 &&
           mapping->device >> 32 == 0;
}

/* A shared mapping of a file on any tmpfs is shared memory, as the kernel sees it too. */
static void mark_tmpfs(struct gh_mappings *mappings, const struct gh_source *source, struct gh_lines *lines) {
    struct gh_mapping *list = mappings->list.data;
    size_t count = gh_mappings_count(mappings);
    size_t first = 0;
    while (first < count && !may_be_on_tmpfs(&list[first]))
        first++;
    if (first == count)
        return;
    gh_lines_open(lines, source, "mountinfo");
    for (char *line; (line = gh_lines_next(lines));) {
        struct gh_mount mount = gh_take_mount(line);
        if (strcmp(mount.type, "tmpfs") != 0)
            continue;
        for (size_t i = first; i < count; i++)
            if (list[i].device == mount.device && may_be_on_tmpfs(&list[i]))
                list[i].kind = GH_MAPPING_SHARED_MEMORY;
    }
    gh_lines_close(lines);
}

bool gh_mappings_begin(struct gh_mappings *mappings) {
    *mappings = (struct gh_mappings){.list = mappings->list, .paths = mappings->paths};
    mappings->list.used_bytes = 0;
    return gh_buffer_reset(&mappings->paths, 1);
}

bool gh_mappings_add(struct gh_mappings *mappings, const struct gh_mapping *mapping, const char *path) {
    struct gh_mapping *added = append(mappings, mapping);
    return added && (!*path || keep_path(mappings, added, path));
}

/* The totals are made only at the end, since a mapping may come twice. */
void gh_mappings_end(struct gh_mappings *mappings) {
    const struct gh_mapping *list = mappings->list.data;
    *mappings = (struct gh_mappings){.list = mappings->list, .paths = mappings->paths};
    for (size_t i = 0; i < gh_mappings_count(mappings); i++) {
        const struct gh_mapping *mapping = &list[i];
        mappings->pss_bytes += mapping->pss_bytes;
        mappings->private_bytes += mapping->private_bytes;
        mappings->swap_bytes += mapping->swap_bytes;
        mappings->huge_bytes += mapping->huge_bytes;
        mappings->hugetlb_bytes += mapping->hugetlb_bytes;
        if (mapping->kind == GH_MAPPING_FILE || mapping->kind == GH_MAPPING_SHARED_MEMORY)
            mappings->backed_mapped_bytes += mapping->end - mapping->start;
        else
            mappings->fork_shared_bytes += mapping->shared_bytes;
    }
}

/* Where smaps locks one mapping at a time, one that grows while its pages are counted is shown again, and the
 * thread that grows it waits for each count. That can go on for as long as it grows, so a reader must stop.
 */
struct repeats {
    uint64_t count, resident_bytes;
};

/* For each mapping that a later one of the same file replaces. Whether it is time to stop. */
static bool repeats_too_often(struct repeats *repeats, uint64_t resident_bytes) {
    repeats->resident_bytes += resident_bytes;
    return ++repeats->count >= 2 && repeats->resident_bytes >= 256 * GH_MIB;
}

static bool is_field(const char *line) {
    return *line >= 'A' && *line <= 'Z';
}

/* With `repeats`, it gives -EAGAIN, and the mappings so far, if one repeats too often. */
static int read_list(struct gh_mappings *mappings, const struct gh_source *source, struct gh_lines *lines,
                     const char *file, struct repeats *repeats) {
    bool has_room = gh_mappings_begin(mappings);
    struct gh_mapping *current = NULL;
    gh_lines_open(lines, source, file);
    for (char *line; has_room && (line = gh_lines_next(lines));) {
        if (is_field(line)) {
            if (current)
                parse_field(current, line);
            continue;
        }
        struct gh_mapping mapping;
        const char *path = parse_heading(line, &mapping);
        if (repeats && current && mapping.start < current->end &&
            repeats_too_often(repeats, current->resident_bytes)) {
            gh_lines_close(lines);
            return -EAGAIN;
        }
        current = NULL;
        if (mapping.start >= mapping.end || mapping.end > HIGHEST_ADDRESS)
            continue;
        has_room = gh_mappings_add(mappings, &mapping, path);
        current =
            has_room ? (struct gh_mapping *)mappings->list.data + gh_mappings_count(mappings) - 1 : NULL;
    }
    int error = gh_lines_close(lines);
    return error || has_room ? error : -ENOMEM;
}

static int read_rollup(struct gh_mapping *whole, const struct gh_source *source, struct gh_lines *lines) {
    *whole = (struct gh_mapping){0};
    gh_lines_open(lines, source, "smaps_rollup");
    for (char *line; (line = gh_lines_next(lines));) {
        if (is_field(line))
            parse_field(whole, line);
        else
            parse_heading(line, whole);
    }
    return gh_lines_close(lines);
}

/* The flags that only smaps has stay unset. Those who need them have stopped the process. */
static int read_without_smaps(struct gh_mappings *mappings, const struct gh_source *source,
                              struct gh_lines *lines) {
    struct gh_mapping whole;
    int error = read_rollup(&whole, source, lines);
    if (!error)
        error = read_list(mappings, source, lines, "maps", NULL);
    return error ? error : gh_count_pages(mappings, &whole, source, lines);
}

int gh_mappings_read(struct gh_mappings *mappings, const struct gh_source *source, struct gh_lines *lines,
                     bool with_sizes) {
    int error = read_list(mappings, source, lines, with_sizes ? "smaps" : "maps", &(struct repeats){0});
    if (error == -EAGAIN && (error = read_without_smaps(mappings, source, lines)))
        error =
            read_list(mappings, source, lines, "smaps", NULL); /* a kernel without the scan soon ends it */
    if (error)
        return error;
    gh_mappings_conclude(mappings, source, lines);
    return 0;
}

void gh_mappings_conclude(struct gh_mappings *mappings, const struct gh_source *source,
                          struct gh_lines *lines) {
    mark_tmpfs(mappings, source, lines);
    gh_mappings_end(mappings);
}

int gh_mappings_read_touched(struct gh_mappings *mappings, const struct gh_source *source,
                             struct gh_lines *lines, struct gh_mapping *rest) {
    *rest = (struct gh_mapping){0};
    int error = read_list(mappings, source, lines, "smaps", &(struct repeats){0});
    if (error != -EAGAIN || (error = read_rollup(rest, source, lines)))
        return error;
    const struct gh_mapping *list = mappings->list.data;
    for (size_t i = 0; i < gh_mappings_count(mappings); i++) {
        rest->start = list[i].end;
        rest->resident_bytes = gh_minus_or_zero(rest->resident_bytes, list[i].resident_bytes);
        rest->touched_bytes = gh_minus_or_zero(rest->touched_bytes, list[i].touched_bytes);
        rest->huge_bytes = gh_minus_or_zero(rest->huge_bytes, list[i].huge_bytes);
        rest->hugetlb_bytes = gh_minus_or_zero(rest->hugetlb_bytes, list[i].hugetlb_bytes);
    }
    return 0;
}

void gh_mappings_free(struct gh_mappings *mappings) {
    gh_buffer_free(&mappings->list);
    gh_buffer_free(&mappings->paths);
}

struct gh_mapping *gh_mapping_from(const struct gh_mappings *mappings, uint64_t address) {
    struct gh_mapping *list = mappings->list.data;
    size_t rank = gh_buffer_rank(&mappings->list, sizeof *list, address);
    if (rank > 0 && list[rank - 1].end > address)
        return &list[rank - 1];
    return rank < gh_mappings_count(mappings) ? &list[rank] : NULL;
}

struct gh_mapping *gh_mapping_at(const struct gh_mappings *mappings, uint64_t address) {
    struct gh_mapping *mapping = gh_mapping_from(mappings, address);
    return mapping && mapping->start <= address ? mapping : NULL;
}

const char *gh_mapping_path(const struct gh_mappings *mappings, const struct gh_mapping *mapping) {
    return mapping->kind == GH_MAPPING_FILE ? gh_mapping_name(mappings, mapping) : "";
}

const char *gh_mapping_name(const struct gh_mappings *mappings, const struct gh_mapping *mapping) {
    return (const char *)mappings->paths.data + mapping->path_at;
}
