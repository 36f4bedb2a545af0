/* Sixteen threads make five marks each at one time, after the main thread has ended. */
#include "glassheap.h"

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

enum { THREADS = 16, MARKS = 5 };

static pthread_t main_thread;
static pthread_barrier_t start;

static void *make_marks(void *number) {
    if (number == NULL)
        pthread_join(main_thread, NULL);
    pthread_barrier_wait(&start);
    for (int i = 0; i < MARKS && glassheap_mark; i++) {
        char label[32];
        snprintf(label, sizeof label, "%d.%d", (int)(uintptr_t)number, i);
        glassheap_mark(label);
    }
    return NULL;
}

int main(void) {
    main_thread = pthread_self();
    pthread_barrier_init(&start, NULL, THREADS);
    for (uintptr_t i = 0; i < THREADS; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, make_marks, (void *)i) != 0)
            return 1;
    }
    pthread_exit(NULL);
}
