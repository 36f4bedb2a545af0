#include "cli/probes/core/state.h"

#include "inspect/locate.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* The path may name a device or a pipe, which must not be opened. */
static int open_regular(const char *path, struct stat *status) {
    if (stat(path, status) != 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(status->st_mode) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

bool gh_is_core_file(const char *path) {
    struct stat status;
    uint8_t start[8];
    int descriptor = open_regular(path, &status);
    if (descriptor < 0)
        return false;
    ssize_t bytes = read(descriptor, start, sizeof start);
    close(descriptor);
    return bytes >= SELFMAG && (memcmp(start, ELFMAG, SELFMAG) == 0 || gh_is_packed(start, (size_t)bytes));
}

/* ---- The root ---- */

/* For a core without the first pages of its files, or without their list. The root is among the initialised
 * globals, and near the books that it points to. */
static uint64_t search_globals(struct gh_core *core) {
    enum { MOST_BYTES = 16 << 20, STEP_WORDS = 8192 };
    const uint64_t reach_bytes = UINT64_C(1) << 31;
    uint64_t *words = xmalloc(STEP_WORDS * sizeof *words), found = 0, allowed_bytes = core->bytes;
    for (size_t i = 0; i < core->segment_count && !found; i++) {
        const struct gh_core_segment *segment = &core->segments[i];
        uint64_t bytes = segment->end - segment->start;
        if (!(segment->flags & PF_W) || (core->lists_files && !segment->file) || bytes > MOST_BYTES)
            continue;
        for (uint64_t at = 0; at < bytes && !found && at <= allowed_bytes; at += STEP_WORDS * sizeof *words) {
            size_t count = GH_MIN((bytes - at) / sizeof *words, (uint64_t)STEP_WORDS);
            const struct gh_core_gap *gap = gh_core_gap_from(&core->facts, segment->start);
            core->has_missed |= gap && gap->start < segment->end;
            if (at >= segment->dumped_bytes ||
                !gh_source_read(&core->source, segment->start + at, words, count * sizeof *words))
                break;
            for (size_t word = 0; word < count && !found; word++) {
                uint64_t address = segment->start + at + word * sizeof *words, heap = 0;
                if (words[word] == GH_ROOT_MAGIC &&
                    gh_source_read(&core->source, address + offsetof(struct gh_root, heap), &heap,
                                   sizeof heap) &&
                    heap - address + reach_bytes < 2 * reach_bytes)
                    found = address;
            }
        }
        allowed_bytes = gh_minus_or_zero(allowed_bytes, segment->dumped_bytes);
    }
    free(words);
    return found;
}

static void find_root(struct gh_core *core) {
    struct gh_mappings mappings = {0};
    long address = gh_facts_of_cores.mappings(&mappings, &core->source, NULL, false) == 0
                       ? gh_locate_root(&core->source, &mappings)
                       : 0;
    gh_mappings_free(&mappings);
    core->facts.root_address = address > 0 ? (uint64_t)address : search_globals(core);
    uint64_t head[2];
    core->has_other_layout = core->facts.root_address &&
                             gh_source_read(&core->source, core->facts.root_address, head, sizeof head) &&
                             head[0] == GH_ROOT_MAGIC && head[1] != GH_LAYOUT_STAMP;
}

/* ---- The source ---- */

static int open_nothing(const struct gh_source *source, const char *name) {
    (void)source, (void)name;
    return -ENOENT;
}

static long read_nothing(const struct gh_source *source, const struct gh_piece *pieces, size_t count) {
    (void)source, (void)pieces, (void)count;
    return -EFAULT;
}

static int by_id(const void *left, const void *right) {
    const struct gh_core_thread *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

/* The first thread's is among the loader's data, and marks no stack. */
static uintptr_t thread_block(const struct gh_source *source, int id) {
    const struct gh_core *core = source->context;
    const struct gh_core_thread *thread = bsearch(&(struct gh_core_thread){.id = id}, core->facts.threads,
                                                  core->facts.thread_count, sizeof *thread, by_id);
    return thread && id != core->facts.pid ? thread->thread_pointer : 0;
}

static char *load(struct gh_core *core, const char *path) {
    struct stat status;
    char *problem = NULL;
    int descriptor = open_regular(path, &status);
    if (descriptor < 0)
        return xstrdup(errno == EINVAL ? "it is not a plain file; save the core in one" : strerror(errno));
    core->written = status.st_mtim;
    core->descriptor = gh_core_unpack(descriptor, &problem);
    if (core->descriptor != descriptor)
        close(descriptor);
    if (problem)
        return problem;
    if (fstat(core->descriptor, &status) != 0)
        return xstrdup(strerror(errno));
    core->bytes = (uint64_t)status.st_size;
    return gh_core_parse(core);
}

struct gh_core *gh_core_open(const char *path, char **problem) {
    struct gh_core *core = xcalloc(1, sizeof *core);
    core->descriptor = -1;
    *problem = load(core, path);
    if (*problem) {
        gh_core_close(core);
        return NULL;
    }
    /* Another processor's books have another layout, which its stamp need not show. */
    core->source = (struct gh_source){.read = core->is_foreign ? read_nothing : gh_core_read,
                                      .open = open_nothing,
                                      .thread_block = thread_block,
                                      .facts = &gh_facts_of_cores,
                                      .context = core,
                                      .is_core = true};
    if (core->facts.thread_count > 0)
        qsort(core->facts.threads, core->facts.thread_count, sizeof *core->facts.threads, by_id);
    gh_core_identify_files(core);
    gh_core_find_plain_gaps(core);
    if (!core->is_foreign)
        find_root(core);
    gh_core_find_hidden_gaps(core);
    return core;
}

void gh_core_close(struct gh_core *core) {
    if (!core)
        return;
    for (size_t i = 0; i < core->facts.thread_count; i++)
        free(core->facts.threads[i].words);
    for (size_t i = 0; i < core->file_count; i++) {
        free(core->files[i].path);
        gh_module_files_close(&core->files[i].found);
    }
    if (core->descriptor >= 0)
        close(core->descriptor);
    free(core->facts.threads);
    free(core->facts.gaps);
    free(core->segments);
    free(core->files);
    free(core);
}

const struct gh_source *gh_core_source(const struct gh_core *core) {
    return &core->source;
}

const struct gh_core_facts *gh_core_facts_of(const struct gh_source *source) {
    return source->is_core ? &((const struct gh_core *)source->context)->facts : NULL;
}
