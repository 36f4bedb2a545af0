#include "cli/recorder/partner.h"

#include "cli/common/cores.h"
#include "cli/common/memory.h"
#include "cli/common/process.h"

#include <pthread.h>

struct worker {
    struct gh_partner partner;
    pthread_mutex_t lock; /* guards all that follows, and is held during a job */
    pthread_cond_t changed;
    void (*job)(void *); /* NULL once it is done */
    void *argument;
    uint64_t cost_us;
    bool closing, has_thread;
    pthread_t thread;
};

static void do_job(struct worker *worker) {
    if (worker->job != NULL)
        worker->job(worker->argument);
    worker->job = NULL;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    pthread_mutex_lock(&worker->lock);
    while (!worker->closing) {
        uint64_t began_us = gh_thread_time_us();
        do_job(worker);
        worker->cost_us += gh_thread_time_us() - began_us;
        pthread_cond_wait(&worker->changed, &worker->lock);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

void gh_partner_prepare(struct gh_partner *partner) {
    struct worker *worker = (struct worker *)partner;
    if (!worker->has_thread)
        worker->has_thread = pthread_create(&worker->thread, NULL, work, worker) == 0;
}

static void begin(struct gh_partner *partner, void (*job)(void *), void *argument) {
    struct worker *worker = (struct worker *)partner;
    pthread_mutex_lock(&worker->lock);
    worker->job = job;
    worker->argument = argument;
    pthread_mutex_unlock(&worker->lock);
    gh_partner_prepare(partner);
    if (worker->has_thread)
        gh_wake_on_other_core(worker->thread, &worker->changed);
}

static void finish(struct gh_partner *partner) {
    struct worker *worker = (struct worker *)partner;
    pthread_mutex_lock(&worker->lock);
    do_job(worker);
    pthread_mutex_unlock(&worker->lock);
}

struct gh_partner *gh_partner_open(void) {
    struct worker *worker = xmalloc(sizeof *worker);
    *worker = (struct worker){
        .partner = {begin, finish}, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return &worker->partner;
}

void gh_partner_dismiss(struct gh_partner *partner) {
    struct worker *worker = (struct worker *)partner;
    pthread_mutex_lock(&worker->lock);
    worker->closing = true;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
}

void gh_partner_close(struct gh_partner *partner) {
    struct worker *worker = (struct worker *)partner;
    gh_partner_dismiss(partner);
    if (worker->has_thread)
        pthread_join(worker->thread, NULL);
    free(worker);
}

uint64_t gh_partner_take_cost_us(struct gh_partner *partner) {
    struct worker *worker = (struct worker *)partner;
    pthread_mutex_lock(&worker->lock);
    uint64_t cost_us = worker->cost_us;
    worker->cost_us = 0;
    pthread_mutex_unlock(&worker->lock);
    return cost_us;
}
