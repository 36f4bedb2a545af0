/* Starts the library's own threads. Each blocks every signal, and is in the root's list, so that it is not
 * counted among the program's. */
#ifndef GH_ENTRY_HELPER_THREAD_H
#define GH_ENTRY_HELPER_THREAD_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

/* It must outlive its thread. A forked child may start it again. */
struct gh_helper_thread {
    const char *name; /* at most 15 characters */
    void (*run)(void);
    bool is_joinable; /* else it is detached */
    pthread_t thread;
    sem_t listed;
};

/* Gives 0 or the error, and leaves errno alone. The thread is listed before this returns and before it runs.
 */
int gh_start_helper_thread(struct gh_helper_thread *helper);

/* A program whose main thread called pthread_exit ends with its last thread, and must not wait for ours.
 * Where /proc cannot tell when that is, this is true as soon as the thread that started the helper has ended.
 */
bool gh_helper_should_end(void);

#endif
