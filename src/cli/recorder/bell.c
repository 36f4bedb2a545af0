#include "cli/recorder/bell.h"

#include "cli/common/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct gh_bell {
    uint32_t *word; /* the first of the file */
    uint32_t value;
    int rings;
    pthread_t listener;
    bool closing;
};

static void *listen_for_rings(void *argument) {
    struct gh_bell *bell = argument;
    while (!GH_LOAD(bell->closing)) {
        long result =
            syscall(SYS_futex, bell->word, FUTEX_WAIT, bell->value, &(struct timespec){.tv_sec = 1});
        if (result == 0)
            eventfd_write(bell->rings, 1);
        else if (errno != ETIMEDOUT && errno != EINTR)
            break;
    }
    return NULL;
}

static void free_bell(struct gh_bell *bell) {
    if (bell->word != MAP_FAILED)
        munmap(bell->word, sizeof *bell->word);
    if (bell->rings >= 0)
        close(bell->rings);
    free(bell);
}

struct gh_bell *gh_bell_open(const char *library) {
    int file = library != NULL ? open(library, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    struct gh_bell *bell = xcalloc(1, sizeof *bell);
    bell->word = mmap(NULL, sizeof *bell->word, PROT_READ, MAP_PRIVATE, file, 0);
    bell->rings = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    bool is_ready = bell->word != MAP_FAILED && bell->rings >= 0 &&
                    read(file, &bell->value, sizeof bell->value) == sizeof bell->value;
    close(file);
    if (is_ready && pthread_create(&bell->listener, NULL, listen_for_rings, bell) == 0)
        return bell;
    free_bell(bell);
    return NULL;
}

void gh_bell_close(struct gh_bell *bell) {
    GH_STORE(bell->closing, true);
    /* It may be just about to go to sleep. */
    do {
        syscall(SYS_futex, bell->word, FUTEX_WAKE, INT32_MAX);
        usleep(50);
    } while (pthread_tryjoin_np(bell->listener, NULL) == EBUSY);
    free_bell(bell);
}

int gh_bell_descriptor(const struct gh_bell *bell) {
    return bell->rings;
}

bool gh_bell_take(struct gh_bell *bell) {
    eventfd_t count = 0;
    return eventfd_read(bell->rings, &count) == 0;
}
