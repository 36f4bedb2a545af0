/* After the main thread, the oldest thread ends again and again, while the youngest makes marks. */
#include "glassheap.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

enum { MARKS = 60, ENDS_PER_MARK = 5, THREADS = MARKS * ENDS_PER_MARK };

static sem_t turns[THREADS];

static void *end_in_turn(void *number) {
    uintptr_t at = (uintptr_t)number;
    sem_wait(&turns[at]);
    usleep(at / ENDS_PER_MARK * 10);
    if ((at + 1) % ENDS_PER_MARK != 0)
        sem_post(&turns[at + 1]);
    return NULL;
}

static void *make_marks(void *unused) {
    for (size_t i = 0; i < MARKS && glassheap_mark; i++) {
        char label[32];
        snprintf(label, sizeof label, "%zu", i);
        sem_post(&turns[i * ENDS_PER_MARK]);
        glassheap_mark(label);
    }
    return unused;
}

int main(void) {
    pthread_t thread;
    for (uintptr_t i = 0; i < THREADS; i++)
        if (sem_init(&turns[i], 0, 0) != 0 || pthread_create(&thread, NULL, end_in_turn, (void *)i) != 0)
            return 1;
    if (pthread_create(&thread, NULL, make_marks, NULL) != 0)
        return 1;
    pthread_exit(NULL);
}
