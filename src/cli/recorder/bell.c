#include "cli/recorder/bell.h"

#include "base/clock.h"
#include "cli/common/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHECK_MS = 500, STUCK_MS = 2500, POST_WAIT_MS = 1000, RETRY_US = 50, JOIN_WAIT_NS = 500000 };
enum { CLOSE_WAIT_MS = 1000 };

struct gh_bell {
    uint64_t token;
    const uint32_t *page, *words; /* NULL if it is deaf */
    int rings;
    clockid_t owners_clock;
    uint32_t off_post; /* where the keeper sleeps while the owner is stuck */
    bool is_stuck, has_left_post;
    pthread_t threads[2];
    size_t thread_count;
    bool closing;
};

/* It sleeps there without a timeout, since a caller would take each gap for the recorder's end. */
static void *keep_post(void *argument) {
    struct gh_bell *bell = argument;
    const uint32_t *post = bell->words + GH_BELL_POST;
    for (long result = 0; !GH_LOAD(bell->closing) && (result == 0 || result == -EINTR);) {
        bool is_stuck = GH_LOAD(bell->is_stuck);
        GH_STORE(bell->has_left_post, is_stuck);
        if (is_stuck)
            gh_word_sleep(&bell->off_post, CHECK_MS);
        else
            result = GH_SYSCALL(SYS_futex, post, FUTEX_WAIT, *post);
    }
    return NULL;
}

/* The owner takes a step many times a second. If it uses no CPU time at all, it hangs, as on a dead disk. */
static void *listen_for_rings(void *argument) {
    struct gh_bell *bell = argument;
    struct timespec used = {0}, used_before = {0};
    uint64_t checked_ms = gh_now_ms(), idle_checks = 0;
    while (!GH_LOAD(bell->closing)) {
        long result = gh_word_sleep(bell->words + GH_BELL_RING, CHECK_MS);
        if (result == 0)
            eventfd_write(bell->rings, 1);
        else if (result != -ETIMEDOUT && result != -EINTR)
            break;
        if (gh_now_ms() < checked_ms + CHECK_MS || clock_gettime(bell->owners_clock, &used) != 0)
            continue;
        checked_ms = gh_now_ms();
        bool is_idle = used.tv_sec == used_before.tv_sec && used.tv_nsec == used_before.tv_nsec;
        idle_checks = is_idle ? idle_checks + 1 : 0;
        used_before = used;
        bool is_stuck = idle_checks >= STUCK_MS / CHECK_MS;
        GH_STORE(bell->is_stuck, is_stuck);
        /* Another recorder's keeper may sleep there too, and goes back to sleep. */
        if (is_stuck != GH_LOAD(bell->has_left_post))
            gh_word_wake(is_stuck ? bell->words + GH_BELL_POST : &bell->off_post);
    }
    return NULL;
}

static const uint32_t *map_first_page(const char *library) {
    int file = library != NULL ? open(library, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    struct stat status;
    void *page = fstat(file, &status) == 0 && status.st_size >= GH_BELL_PAGE_BYTES
                     ? mmap(NULL, GH_BELL_PAGE_BYTES, PROT_READ, MAP_PRIVATE, file, 0)
                     : MAP_FAILED;
    close(file);
    return page != MAP_FAILED ? page : NULL;
}

static bool choose_channel(struct gh_bell *bell) {
    for (size_t tried = 0; tried < GH_BELL_CHANNELS; tried++, bell->token++) {
        bell->words = gh_bell_channel(bell->page, bell->token);
        /* A recorder that is stuck has left its post, but still listens. */
        if (!gh_word_has_sleeper(bell->words + GH_BELL_POST) &&
            !gh_word_has_sleeper(bell->words + GH_BELL_RING))
            return true;
    }
    return false;
}

static bool start_thread(struct gh_bell *bell, void *(*run)(void *)) {
    /* A stack of the usual size would count for much under a limit on addresses or data. */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, GH_MIB);
    bool has_started = pthread_create(&bell->threads[bell->thread_count], &attributes, run, bell) == 0;
    pthread_attr_destroy(&attributes);
    bell->thread_count += has_started;
    return has_started;
}

void gh_bell_leave(struct gh_bell *bell) {
    GH_STORE(bell->closing, true);
    gh_word_wake(&bell->off_post);
    for (int word = 0; bell->words != NULL && word < GH_BELL_WORDS; word++)
        gh_word_wake(bell->words + word);
}

/* False if a thread is left, which still uses the bell: any process can move a sleeper out of our reach. */
static bool make_deaf(struct gh_bell *bell) {
    uint64_t give_up_ms = gh_now_ms() + CLOSE_WAIT_MS;
    GH_STORE(bell->closing, true);
    /* One may be just about to go to sleep. */
    for (bool is_first = true; bell->thread_count > 0; is_first = false) {
        if (!is_first && gh_now_ms() >= give_up_ms)
            return false;
        gh_word_wake(&bell->off_post);
        for (int word = 0; word < (is_first ? GH_BELL_WORDS : GH_BELL_POST + 1); word++)
            gh_word_wake(bell->words + word);
        uint64_t until_ns = gh_now_ns() + JOIN_WAIT_NS;
        struct timespec until = {(time_t)(until_ns / 1000000000), (long)(until_ns % 1000000000)};
        while (bell->thread_count > 0 && pthread_clockjoin_np(bell->threads[bell->thread_count - 1], NULL,
                                                              CLOCK_MONOTONIC, &until) == 0)
            bell->thread_count--;
    }
    if (bell->page != NULL)
        munmap((void *)bell->page, GH_BELL_PAGE_BYTES);
    if (bell->rings >= 0)
        close(bell->rings);
    bell->page = bell->words = NULL;
    bell->rings = -1;
    return true;
}

struct gh_bell *gh_bell_open(const char *library) {
    struct gh_bell *bell = xmalloc(sizeof *bell);
    *bell =
        (struct gh_bell){.page = map_first_page(library), .rings = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (getentropy(&bell->token, sizeof bell->token) != 0)
        bell->token = gh_now_ns();
    bell->token = bell->token / 2 + 1;
    if (bell->page == NULL || bell->rings < 0 || !choose_channel(bell) ||
        pthread_getcpuclockid(pthread_self(), &bell->owners_clock) != 0 ||
        !start_thread(bell, listen_for_rings) || !start_thread(bell, keep_post))
        make_deaf(bell);
    return bell;
}

void gh_bell_await_post(const struct gh_bell *bell) {
    uint64_t until_ms = gh_now_ms() + POST_WAIT_MS;
    /* A new thread often waits for this very core. */
    sched_yield();
    while (bell->words != NULL && !gh_bell_has_sleeper(bell, GH_BELL_POST) && gh_now_ms() < until_ms)
        usleep(RETRY_US);
}

void gh_bell_close(struct gh_bell *bell) {
    if (make_deaf(bell))
        free(bell);
}

uint64_t gh_bell_token(const struct gh_bell *bell) {
    return bell->token;
}

int gh_bell_descriptor(const struct gh_bell *bell) {
    return bell->rings;
}

bool gh_bell_take(struct gh_bell *bell) {
    eventfd_t count = 0;
    return eventfd_read(bell->rings, &count) == 0;
}

bool gh_bell_has_sleeper(const struct gh_bell *bell, enum gh_bell_word word) {
    return bell->words != NULL && gh_word_has_sleeper(bell->words + word);
}

uint64_t gh_bell_wake(const struct gh_bell *bell, enum gh_bell_word word) {
    return bell->words != NULL ? (uint64_t)gh_word_wake(bell->words + word) : 0;
}
