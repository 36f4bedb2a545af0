/* The main thread ends by itself while another is in the last step of exit(7). */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static sem_t is_flushing;

static ssize_t write_slowly(void *unused, const char *text, size_t bytes) {
    (void)unused, (void)text;
    sem_post(&is_flushing);
    usleep(15000);
    return (ssize_t)bytes;
}

static void *leave(void *unused) {
    (void)fputs("x", fopencookie(unused, "w", (cookie_io_functions_t){.write = write_slowly}));
    exit(7);
}

static void *end_at_once(void *unused) {
    pthread_exit(unused);
}

int main(void) {
    pthread_t thread;
    sem_init(&is_flushing, 0, 0);
    /* The first pthread_exit loads a library. */
    pthread_create(&thread, NULL, end_at_once, NULL);
    pthread_join(thread, NULL);
    pthread_create(&thread, NULL, leave, NULL);
    sem_wait(&is_flushing);
    pthread_exit(NULL);
}
