#include "cli/recorder/lookout.h"

#include "base/clock.h"
#include "cli/common/memory.h"

#include <pthread.h>
#include <unistd.h>

enum { MOST_WATCHED = 16, WATCH_MS = 200, GAP_US = 2000 };

struct watched {
    pid_t pid; /* 0 in an empty entry */
    int file;
    uint64_t until_ms;
    bool has_ended;
    struct gh_glance last;
};

struct gh_lookout {
    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t changed;
    struct watched watched[MOST_WATCHED];
    bool closing, has_thread;
    pthread_t thread;
};

static void forget(struct watched *watched) {
    if (watched->pid != 0)
        close(watched->file);
    *watched = (struct watched){0};
}

/* Gives whether it is still to be looked at. One that has ended keeps its entry until that is taken. */
static bool look_at(struct watched *watched) {
    if (watched->pid == 0 || watched->has_ended)
        return false;
    struct gh_glance glance = gh_glance_at(watched->pid, watched->file);
    watched->has_ended = glance.resident_bytes == 0;
    if (watched->has_ended)
        return false;
    watched->last = glance;
    if (gh_now_ms() >= watched->until_ms)
        forget(watched);
    return true;
}

static void *keep_looking(void *argument) {
    struct gh_lookout *lookout = argument;
    pthread_mutex_lock(&lookout->lock);
    while (!lookout->closing) {
        bool is_busy = false;
        for (size_t i = 0; i < MOST_WATCHED; i++)
            is_busy |= look_at(&lookout->watched[i]);
        if (!is_busy) {
            pthread_cond_wait(&lookout->changed, &lookout->lock);
            continue;
        }
        pthread_mutex_unlock(&lookout->lock);
        usleep(GAP_US);
        pthread_mutex_lock(&lookout->lock);
    }
    pthread_mutex_unlock(&lookout->lock);
    return NULL;
}

struct gh_lookout *gh_lookout_open(void) {
    struct gh_lookout *lookout = xmalloc(sizeof *lookout);
    *lookout = (struct gh_lookout){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return lookout;
}

void gh_lookout_close(struct gh_lookout *lookout) {
    pthread_mutex_lock(&lookout->lock);
    lookout->closing = true;
    pthread_cond_signal(&lookout->changed);
    pthread_mutex_unlock(&lookout->lock);
    if (lookout->has_thread)
        pthread_join(lookout->thread, NULL);
    for (size_t i = 0; i < MOST_WATCHED; i++)
        forget(&lookout->watched[i]);
    free(lookout);
}

static struct watched *find(struct gh_lookout *lookout, pid_t pid) {
    for (size_t i = 0; i < MOST_WATCHED; i++)
        if (lookout->watched[i].pid == pid)
            return &lookout->watched[i];
    return NULL;
}

void gh_lookout_watch(struct gh_lookout *lookout, pid_t pid) {
    pthread_mutex_lock(&lookout->lock);
    struct watched *watched = find(lookout, pid), *empty = find(lookout, 0);
    int file = watched == NULL && empty != NULL ? gh_glance_open(pid) : -1;
    if (file >= 0) {
        watched = empty;
        *watched = (struct watched){.pid = pid, .file = file};
    }
    if (watched != NULL)
        watched->until_ms = gh_now_ms() + WATCH_MS;
    if (!lookout->has_thread)
        lookout->has_thread = pthread_create(&lookout->thread, NULL, keep_looking, lookout) == 0;
    pthread_cond_signal(&lookout->changed);
    pthread_mutex_unlock(&lookout->lock);
}

struct gh_glance gh_lookout_take(struct gh_lookout *lookout, pid_t pid) {
    struct gh_glance last = {0};
    pthread_mutex_lock(&lookout->lock);
    struct watched *watched = find(lookout, pid);
    if (watched != NULL) {
        last = watched->last;
        forget(watched);
    }
    pthread_mutex_unlock(&lookout->lock);
    return last;
}
