/* The field report of a program that runs alone, which starts this command and hands it the counts. */
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/probes/fields/fields.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The next table of the file, or NULL if the file is too short for it. */
static const void *take_table(const char **next, const char *end, size_t count, size_t entry_bytes) {
    const char *table = *next;
    if (table == NULL || count > (size_t)(end - table) / entry_bytes)
        return *next = NULL;
    *next += count * entry_bytes;
    return table;
}

static bool unpack(const char *content, size_t length, struct gh_field_counts *counts) {
    const char *next = content, *end = content + length;
    const struct gh_counts_header *header = take_table(&next, end, 1, sizeof *header);
    if (header == NULL || header->stamp != GH_COUNTS_STAMP)
        return false;
    *counts = header->counts;
    counts->modules = take_table(&next, end, counts->module_count, sizeof *counts->modules);
    counts->groups = take_table(&next, end, counts->group_count, sizeof *counts->groups);
    counts->counters = take_table(&next, end, counts->counter_count, sizeof *counts->counters);
    counts->spreads = take_table(&next, end, counts->spread_count, sizeof *counts->spreads);
    counts->bursts = take_table(&next, end, counts->burst_count, sizeof *counts->bursts);
    return next == end;
}

int gh_print_handed_over_fields(int pid) {
    struct stat input;
    size_t length = fstat(STDIN_FILENO, &input) == 0 ? (size_t)input.st_size : 0;
    char *content =
        length == 0 ? MAP_FAILED : mmap(NULL, length, PROT_READ, MAP_PRIVATE | MAP_POPULATE, STDIN_FILENO, 0);
    struct gh_access_snapshot *access = xcalloc(1, sizeof *access);
    access->has_fields = content != MAP_FAILED && unpack(content, length, &access->fields);
    int status = access->has_fields
                     ? GH_EXIT_OK
                     : gh_fail("standard input has no field counts from this version of libglassheap");
    struct gh_types *types = gh_types_open();
    json_t *structs = gh_structs_json(types, access, pid);
    if (structs != NULL)
        printf("==%d== ", pid);
    gh_print_structs(stdout, structs,
                     access->has_fields && ((const struct gh_counts_header *)content)->follows_misses);
    json_decref(structs);
    gh_types_close(types);
    free(access);
    if (content != MAP_FAILED)
        munmap(content, length);
    return status;
}
