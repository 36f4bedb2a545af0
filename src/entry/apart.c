#include "entry/apart.h"

#include "base/sys.h"
#include "entry/helper_thread.h"
#include "inspect/lines.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>

/* Linux 5.9 has these, under the same numbers on every processor. */
enum { CLOSE_RANGE = 436, CLOSE_RANGE_IN_A_COPY = 2 };

static struct {
    sem_t asked, done;
    void (*work)(void); /* NULL ends the thread */
    bool has_own_table;
} apart;

static void wait_for(sem_t *event) {
    while (sem_wait(event) != 0)
        continue;
}

static bool close_every_descriptor(void) {
    long folder =
        GH_SYSCALL(SYS_openat, AT_FDCWD, "/proc/thread-self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    _Alignas(8) char entries[1024];
    long bytes;
    while ((bytes = GH_SYSCALL(SYS_getdents64, folder, entries, sizeof entries)) > 0)
        for (char *entry = entries; entry < entries + bytes;) {
            char *name = entry + offsetof(struct dirent64, d_name);
            long descriptor = *name == '.' ? folder : (long)gh_take_number(&name, 10);
            if (descriptor != folder)
                GH_SYSCALL(SYS_close, descriptor);
            unsigned short entry_bytes;
            memcpy(&entry_bytes, entry + offsetof(struct dirent64, d_reclen), sizeof entry_bytes);
            entry += entry_bytes;
        }
    GH_SYSCALL(SYS_close, folder);
    return bytes == 0;
}

/* The table must be empty, or it would keep the program's pipes and sockets open. */
static bool take_own_table(void) {
    return GH_SYSCALL(CLOSE_RANGE, 0, UINT32_MAX, CLOSE_RANGE_IN_A_COPY) == 0 ||
           (GH_SYSCALL(SYS_unshare, CLONE_FILES) == 0 && close_every_descriptor());
}

static void serve(void) {
    apart.has_own_table = take_own_table();
    for (sem_post(&apart.done); apart.has_own_table; sem_post(&apart.done)) {
        wait_for(&apart.asked);
        if (!apart.work)
            return;
        apart.work();
    }
}

static struct gh_helper_thread helper = {.name = "glassheap-files", .run = serve, .is_joinable = true};

bool gh_apart_start(void) {
    sem_init(&apart.asked, 0, 0);
    sem_init(&apart.done, 0, 0);
    if (gh_start_helper_thread(&helper) != 0)
        return false;
    wait_for(&apart.done);
    if (!apart.has_own_table)
        pthread_join(helper.thread, NULL);
    return apart.has_own_table;
}

void gh_run_apart(void (*work)(void)) {
    apart.work = work;
    sem_post(&apart.asked);
    wait_for(&apart.done);
}

void gh_apart_end(void) {
    apart.work = NULL;
    sem_post(&apart.asked);
    pthread_join(helper.thread, NULL);
}
