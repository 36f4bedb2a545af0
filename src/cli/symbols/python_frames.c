#include "cli/symbols/python_frames.h"

#include "cli/common/memory.h"
#include "cli/symbols/python_source.h"

#include <fcntl.h>
#include <libiberty/hashtab.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_SOURCE_BYTES = 16 << 20, MAX_SOURCES = 8192 };

struct source {
    struct {
        uint64_t device, inode, bytes, changed_s, changed_ns;
    } key;
    struct gh_python_source *parsed;
};

static hashval_t hash_source(const void *item) {
    const struct source *source = item;
    return iterative_hash(&source->key, sizeof source->key, 0);
}

static int is_same_source(const void *left, const void *right) {
    const struct source *a = left, *b = right;
    return memcmp(&a->key, &b->key, sizeof a->key) == 0;
}

static void free_source(void *item) {
    gh_python_source_free(((struct source *)item)->parsed);
    free(item);
}

/* The target chose the path, so nothing is opened for reading before it is known to be a plain file. */
static int find_file(pid_t pid, const char *file) {
    char *path = xasprintf(file[0] == '/' ? "/proc/%d/root%s" : "/proc/%d/cwd/%s", pid, file);
    int found = open(path, O_PATH | O_CLOEXEC);
    free(path);
    return found < 0 && file[0] == '/' ? open(file, O_PATH | O_CLOEXEC) : found;
}

static struct gh_python_source *parse_file(int found, size_t bytes) {
    char *path = xasprintf("/proc/self/fd/%d", found), *text = xcalloc(bytes + 1, 1);
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file >= 0) {
        if (read(file, text, bytes) < 0)
            text[0] = '\0';
        close(file);
    }
    struct gh_python_source *parsed = gh_python_source_parse(text);
    free(text);
    free(path);
    return parsed;
}

static const struct gh_python_source *source_of(struct gh_python_frames *known, int found) {
    struct stat status;
    if (fstat(found, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        status.st_size > MAX_SOURCE_BYTES)
        return NULL;
    if (!known->sources)
        known->sources = htab_create(64, hash_source, is_same_source, free_source);
    if (htab_elements(known->sources) >= MAX_SOURCES)
        htab_empty(known->sources);
    struct source wanted = {.key = {status.st_dev, status.st_ino, (uint64_t)status.st_size,
                                    (uint64_t)status.st_mtim.tv_sec, (uint64_t)status.st_mtim.tv_nsec}};
    void **slot = htab_find_slot(known->sources, &wanted, INSERT);
    if (!*slot) {
        wanted.parsed = parse_file(found, (size_t)status.st_size);
        *slot = xmemdup(&wanted, sizeof wanted, sizeof wanted);
    }
    return ((const struct source *)*slot)->parsed;
}

static char *qualify(struct gh_python_frames *known, pid_t pid, const struct gh_script_frame *place) {
    int found = place->unqualified_line != 0 && place->file[0] != '<' ? find_file(pid, place->file) : -1;
    if (found < 0)
        return NULL;
    const struct gh_python_source *source = source_of(known, found);
    close(found);
    return source ? gh_python_source_qualify(source, place->function, place->unqualified_line) : NULL;
}

size_t gh_python_frames_resolve(struct gh_python_frames *known, struct gh_symbols *symbols, pid_t pid,
                                const struct gh_script_frame *place, const struct gh_frame *const **frames) {
    char *qualified = qualify(known, pid, place);
    struct gh_frame named = {.function = qualified ? qualified : place->function,
                             .file = place->file,
                             .line = place->line,
                             .language = "python"};
    size_t count = gh_symbols_intern(symbols, pid, &named, frames);
    free(qualified);
    return count;
}

void gh_python_frames_free(struct gh_python_frames *known) {
    if (known->sources)
        htab_delete(known->sources);
    known->sources = NULL;
}
