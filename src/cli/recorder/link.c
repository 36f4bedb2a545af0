/* The recorder's only writes to a process. */
#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/recorder/calls.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    TOKEN_AT = offsetof(struct gh_root, recorder.attached_token),
    SANDBOXED_AT = offsetof(struct gh_root, recorder.sandboxed),
};

/* A descriptor of /proc/PID/mem stays with the address space that it was opened on. So once the root has been
 * found through it, no exec and no reuse of the pid can lead a write astray. */
static int open_root(pid_t pid, uintptr_t root_address, struct gh_root *root) {
    char *path = xasprintf("/proc/%d/mem", pid);
    int memory = root_address != 0 ? open(path, O_RDWR | O_CLOEXEC) : -1;
    free(path);
    if (memory >= 0 && (pread(memory, root, sizeof *root, (off_t)root_address) != sizeof *root ||
                        root->magic != GH_ROOT_MAGIC || root->layout != GH_LAYOUT_STAMP)) {
        close(memory);
        return -1;
    }
    return memory;
}

static bool write_word(pid_t pid, uintptr_t root_address, size_t offset, uint64_t word) {
    struct gh_root root;
    int memory = open_root(pid, root_address, &root);
    if (memory < 0)
        return false;
    bool written = pwrite(memory, &word, sizeof word, (off_t)(root_address + offset)) == sizeof word;
    close(memory);
    return written;
}

bool gh_link_attach(pid_t pid, uintptr_t root_address, uint64_t token) {
    return write_word(pid, root_address, TOKEN_AT, token);
}

bool gh_link_set_sandboxed(pid_t pid, uintptr_t root_address) {
    return write_word(pid, root_address, SANDBOXED_AT, 1);
}

static bool write_profile(pid_t pid, uintptr_t root_address, size_t offset, const void *data, size_t bytes) {
    struct gh_root root;
    int memory = open_root(pid, root_address, &root);
    if (memory < 0)
        return false;
    bool written = pwrite(memory, data, bytes, (off_t)((uintptr_t)root.profile + offset)) == (ssize_t)bytes;
    close(memory);
    return written;
}

bool gh_link_set_marks(pid_t pid, uintptr_t root_address, const struct gh_high_marks *marks) {
    return write_profile(pid, root_address, offsetof(struct gh_profile_books, high.marks), marks,
                         sizeof *marks);
}

bool gh_link_set_fork_marks(pid_t pid, uintptr_t root_address, const struct gh_fork_marks *marks) {
    return write_profile(pid, root_address, offsetof(struct gh_profile_books, high.fork), marks,
                         sizeof *marks);
}

static bool read_root(struct gh_source *source, pid_t pid, uintptr_t root_address, struct gh_root *root) {
    gh_source_of_process(source, pid);
    return root_address != 0 && gh_source_read(source, root_address, root, sizeof *root) &&
           root->magic == GH_ROOT_MAGIC && root->layout == GH_LAYOUT_STAMP;
}

uint64_t gh_link_marks_unsent(pid_t pid, uintptr_t root_address) {
    struct gh_source source;
    struct gh_root root;
    return read_root(&source, pid, root_address, &root) ? root.recorder.marks_unsent : 0;
}

bool gh_link_read_high(pid_t pid, uintptr_t root_address, struct gh_high_books *high) {
    struct gh_source source;
    struct gh_root root;
    return read_root(&source, pid, root_address, &root) &&
           gh_source_read(&source, (uintptr_t)root.profile + offsetof(struct gh_profile_books, high), high,
                          sizeof *high);
}

bool gh_link_is_attached(pid_t pid, uintptr_t root_address, uint64_t token) {
    struct gh_root root;
    int memory = open_root(pid, root_address, &root);
    if (memory < 0)
        return false;
    close(memory);
    return root.recorder.attached_token == token;
}

void gh_link_detach(pid_t pid, uintptr_t root_address, uint64_t token) {
    if (gh_link_is_attached(pid, root_address, token))
        write_word(pid, root_address, TOKEN_AT, 0);
}

static uint64_t count_filters(pid_t pid) {
    static const char label[] = "\nSeccomp_filters:";
    char *status = gh_read_file(NULL, "/proc/%d/status", pid);
    const char *line = status != NULL ? strstr(status, label) : NULL;
    uint64_t count = line != NULL ? strtoull(line + strlen(label), NULL, 10) : 0;
    free(status);
    return count;
}

bool gh_is_sandboxed(pid_t pid) {
    uint64_t count = count_filters(pid);
    return count != 0 && count > count_filters(getpid());
}
