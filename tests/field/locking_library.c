/* A library that allocates under its own lock, and takes that lock around fork. It registers the handlers
 * before any preloaded library's constructor has run. */
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void take(void) {
    pthread_mutex_lock(&lock);
}

static void drop(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void register_handlers(void) {
    pthread_atfork(take, drop, drop);
}

void allocate_under_lock(void) {
    take();
    free(malloc(100000));
    drop();
}
