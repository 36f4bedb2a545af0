#include "cli/recorder/link.h"

#include "cli/common/memory.h"
#include "cli/probes/shares.h"
#include "inspect/facts.h"
#include "inspect/locate.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { MOST_THREADS_TRIED = 64 };

static bool is_ours(const struct gh_root *root) {
    return root->magic == GH_ROOT_MAGIC && root->layout == GH_LAYOUT_STAMP;
}

struct gh_link_place gh_link_locate(pid_t pid, bool *is_closed) {
    /* A build has each of its processes searched, and new buffers would be a quarter of the cost. */
    static struct gh_mappings mappings;
    static struct gh_lines lines;
    struct gh_source source;
    struct gh_process process;
    gh_source_of_process(&source, pid);
    long found = gh_proc_facts.process(&process, &source, &lines) == GH_INSPECT_OK
                     ? gh_proc_facts.mappings(&mappings, &source, &lines, false)
                     : -ESRCH;
    if (found == 0)
        found = gh_locate_root(&source, &mappings);
    *is_closed = found == -EACCES || found == -EPERM;
    return (struct gh_link_place){pid, source.task, found > 0 ? (uintptr_t)found : 0};
}

/* After a failure. The thread that we go through may end at any moment, and the process live on. */
static bool change_thread(struct gh_link_place *place, int *tried) {
    pid_t failed = place->task;
    place->task = ++*tried < MOST_THREADS_TRIED ? gh_live_thread(place->pid) : 0;
    return place->task != 0 && place->task != failed;
}

static bool read_memory(struct gh_link_place place, uintptr_t address, void *copy, size_t bytes) {
    struct gh_piece piece = {address, copy, bytes};
    long result = 0;
    int tried = 0;
    do {
        struct gh_source source;
        gh_source_of_process(&source, place.task);
        result = source.read(&source, &piece, 1);
    } while ((result == -ESRCH || (result != 1 && place.task != place.pid)) && change_thread(&place, &tried));
    return result == 1;
}

static bool read_root(struct gh_link_place place, struct gh_root *root) {
    return place.root != 0 && read_memory(place, place.root, root, sizeof *root) && is_ours(root);
}

bool gh_link_read(struct gh_link_place place, struct gh_recorder_link *link) {
    struct gh_root root;
    if (!read_root(place, &root))
        return false;
    *link = root.recorder;
    return true;
}

bool gh_link_read_high(struct gh_link_place place, struct gh_high_books *high) {
    struct gh_root root;
    return read_root(place, &root) &&
           read_memory(place, (uintptr_t)root.profile + offsetof(struct gh_profile_books, high), high,
                       sizeof *high);
}

bool gh_link_read_label(struct gh_link_place place, const struct gh_link_call *call,
                        char label[GH_LABEL_MAX_BYTES + 1]) {
    size_t bytes = GH_MIN(call->label_bytes, (uint32_t)GH_LABEL_MAX_BYTES);
    label[bytes] = '\0';
    return bytes == 0 || read_memory(place, (uintptr_t)call->label, label, bytes);
}

/* A descriptor of /proc/PID/mem stays with the address space that it was opened on. So once the root has been
 * found through it, no exec and no reuse of the pid can lead a write astray. */
static bool write_through_thread(struct gh_link_place place, bool in_profile, size_t offset, const void *data,
                                 size_t bytes) {
    char *path = place.task == place.pid ? xasprintf("/proc/%d/mem", place.pid)
                                         : xasprintf("/proc/%d/task/%d/mem", place.pid, place.task);
    int memory = open(path, O_RDWR | O_CLOEXEC);
    free(path);
    if (memory < 0)
        return false;
    struct gh_root root;
    bool written =
        pread(memory, &root, sizeof root, (off_t)place.root) == sizeof root && is_ours(&root) &&
        pwrite(memory, data, bytes, (off_t)((in_profile ? (uintptr_t)root.profile : place.root) + offset)) ==
            (ssize_t)bytes;
    close(memory);
    return written;
}

static bool write_books(struct gh_link_place place, bool in_profile, size_t offset, const void *data,
                        size_t bytes) {
    if (place.root == 0)
        return false;
    for (int tried = 0; !write_through_thread(place, in_profile, offset, data, bytes);)
        if (!change_thread(&place, &tried))
            return false;
    return true;
}

bool gh_link_write(struct gh_link_place place, size_t offset, const void *data, size_t bytes) {
    return write_books(place, false, offsetof(struct gh_root, recorder) + offset, data, bytes);
}

bool gh_link_set_marks(struct gh_link_place place, const struct gh_high_marks *marks) {
    return write_books(place, true, offsetof(struct gh_profile_books, high.marks), marks, sizeof *marks);
}

bool gh_link_set_fork_marks(struct gh_link_place place, const struct gh_fork_marks *marks) {
    return write_books(place, true, offsetof(struct gh_profile_books, high.fork), marks, sizeof *marks);
}
