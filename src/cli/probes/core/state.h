/* The inside of a core, for the files of this folder. */
#ifndef GH_CLI_PROBES_CORE_STATE_H
#define GH_CLI_PROBES_CORE_STATE_H

#include "cli/common/memory.h"
#include "cli/probes/core/core.h"
#include "cli/symbols/files.h"
#include "inspect/facts.h"

/* A file that the process had mapped, at addresses that follow one another. */
struct gh_core_file {
    char *path; /* without " (deleted)" */
    bool is_deleted;
    bool is_loaded;                /* as a program or a library */
    uint64_t header_address;       /* 0 unless its start is mapped */
    uint64_t code_start, code_end; /* offsets in the file */
    uint8_t build_id[GH_MAX_BUILD_ID_BYTES];
    size_t build_id_bytes;
    struct gh_module_files found; /* on this machine, once `was_sought` */
    bool was_sought;
};

/* One of the process's mappings. */
struct gh_core_segment {
    uint64_t start, end;
    uint64_t offset, dumped_bytes; /* in the core, were it whole */
    uint64_t file_offset;
    size_t file; /* counts from 1; 0 for anonymous memory */
    uint32_t flags;
    bool is_omitted; /* only the list of files tells of it */
};

struct gh_core {
    struct gh_source source;
    struct gh_core_facts facts;
    int descriptor;
    uint64_t bytes;
    struct timespec written;

    bool is_foreign; /* of another kind of processor */
    bool lists_files;
    bool lacks_private_memory; /* by coredump_filter */
    int parent_pid;
    uint64_t fault_address; /* if it died for a page that was not there; else 0 */
    struct gh_crash crash;
    char name[GH_NAME_TEXT], command[GH_COMMAND_TEXT];
    uint64_t first_stack, vdso, program; /* an address in each, or 0 */
    struct gh_core_segment *segments;    /* in order and apart */
    struct gh_core_file *files;
    size_t segment_count, segment_capacity, file_count, file_capacity, thread_capacity, gap_capacity;

    bool has_other_layout;
    bool has_missed; /* a read has met a gap */
};

/* A descriptor of the plain core: the file itself, or an unnamed copy of what it unpacks to. On failure it
 * gives -1 and sets `*problem`. */
int gh_core_unpack(int descriptor, char **problem);
/* Whether a file that starts so is compressed in a way that we know. */
bool gh_is_packed(const uint8_t *start, size_t bytes);

/* Reads the segments and the notes. Gives NULL, or the problem. */
char *gh_core_parse(struct gh_core *core);
/* False unless all of the bytes are in the file. */
bool gh_core_pread(const struct gh_core *core, uint64_t offset, void *copy, size_t bytes);

/* The segment that has the address, or NULL. */
struct gh_core_segment *gh_core_segment_at(const struct gh_core *core, uint64_t address);
long gh_core_read(const struct gh_source *source, const struct gh_piece *pieces, size_t count);
/* Learns from their headers which files are loaded, and their build ids. */
void gh_core_identify_files(struct gh_core *core);

/* The gaps that the core itself shows, and then those that the library's books tell of. */
void gh_core_find_plain_gaps(struct gh_core *core);
void gh_core_find_hidden_gaps(struct gh_core *core);

/* Gives a snapshot without a misuse the one that the fatal fault shows, if there is one. */
void gh_core_explain_fault(struct gh_core *core, struct gh_snapshot *snapshot);

extern const struct gh_facts gh_facts_of_cores;

#endif
