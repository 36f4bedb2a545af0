#include "inspect/source.h"

#include "base/print.h"
#include "base/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>

enum { PIECES_PER_CALL = 32 }; /* their vectors are on the stack */

/* For where a seccomp filter or an emulator has no process_vm_readv. */
static long read_through_file(const struct gh_source *source, const struct gh_piece *pieces, size_t count) {
    int descriptor = source->open(source, "mem");
    if (descriptor < 0)
        return descriptor == -EACCES ? -EPERM : descriptor;
    size_t done = 0;
    while (done < count && GH_SYSCALL(SYS_pread64, descriptor, pieces[done].copy, pieces[done].bytes,
                                      pieces[done].address) == (long)pieces[done].bytes)
        done++;
    GH_SYSCALL(SYS_close, descriptor);
    return done > 0 ? (long)done : -EFAULT;
}

static long read_process(const struct gh_source *source, const struct gh_piece *pieces, size_t count) {
    struct iovec here[PIECES_PER_CALL];
    struct iovec there[PIECES_PER_CALL];
    size_t asked = GH_MIN(count, (size_t)PIECES_PER_CALL);
    for (size_t i = 0; i < asked; i++) {
        here[i] = (struct iovec){pieces[i].copy, pieces[i].bytes};
        there[i] = (struct iovec){(void *)pieces[i].address, pieces[i].bytes};
    }
    long task = source->is_self ? GH_SYSCALL(SYS_gettid) : source->task;
    long copied = GH_SYSCALL(SYS_process_vm_readv, task, here, asked, there, asked, 0);
    if (copied == -ENOSYS || copied == -EPERM)
        return read_through_file(source, pieces, count);
    if (copied < 0)
        return copied;
    size_t done = 0;
    for (size_t left = (size_t)copied; done < asked && pieces[done].bytes <= left; done++)
        left -= pieces[done].bytes;
    return done > 0 ? (long)done : -EFAULT;
}

static long read_directly(const struct gh_source *source, const struct gh_piece *pieces, size_t count) {
    (void)source;
    for (size_t i = 0; i < count; i++)
        memcpy(pieces[i].copy, (const void *)pieces[i].address, pieces[i].bytes);
    return (long)count;
}

/* These describe the thread that they are opened through. All other files describe the whole process. */
static bool is_of_first_thread(const char *name) {
    return strcmp(name, "comm") == 0 || strcmp(name, "task") == 0;
}

static int open_file(const struct gh_source *source, const char *name) {
    char path[96];
    if (name[0] != '/') {
        char process[16] = "self";
        if (!source->is_self)
            gh_format(process, sizeof process, "%d", source->pid);
        if (source->task == source->pid || is_of_first_thread(name))
            gh_format(path, sizeof path, "/proc/%s/%s", process, name);
        else
            gh_format(path, sizeof path, "/proc/%s/task/%d/%s", process, source->task, name);
        name = path;
    }
    return (int)GH_SYSCALL(SYS_openat, AT_FDCWD, name, O_RDONLY | O_CLOEXEC);
}

/* glibc registers a list head inside each thread's control block. Unlike a stack pointer, it can be had from
 * a thread that is running. */
static uintptr_t thread_block(const struct gh_source *source, int thread) {
    (void)source;
    uintptr_t head = 0;
    size_t head_bytes = 0;
    return GH_SYSCALL(SYS_get_robust_list, thread, &head, &head_bytes) == 0 ? head : 0;
}

void gh_source_of_process(struct gh_source *source, int pid) {
    *source = (struct gh_source){
        .read = read_process, .open = open_file, .thread_block = thread_block, .pid = pid, .task = pid};
}

void gh_source_of_self(struct gh_source *source) {
    gh_source_of_process(source, (int)GH_SYSCALL(SYS_getpid));
    source->is_self = true;
}

void gh_source_of_own_memory(struct gh_source *source) {
    *source = (struct gh_source){.read = read_directly, .is_self = true, .is_direct = true};
}

bool gh_source_read(const struct gh_source *source, uintptr_t address, void *copy, size_t bytes) {
    struct gh_piece piece = {address, copy, bytes};
    return bytes == 0 || source->read(source, &piece, 1) == 1;
}

size_t gh_source_gather(const struct gh_source *source, const struct gh_piece *pieces, size_t count) {
    size_t failed = 0;
    for (size_t at = 0; at < count;) {
        long done = source->read(source, pieces + at, count - at);
        if (done <= 0) {
            memset(pieces[at].copy, 0, pieces[at].bytes);
            failed++;
            done = 1;
        }
        at += (size_t)done;
    }
    return failed;
}
