/* Usage: relay [GENERATIONS [STEPS]]
 * A server with a thread for each request. Each thread replaces a few of its session's blocks, starts its
 * successor and ends. Unlike in successors.c, the two overlap, there are more sessions than cores, and most
 * blocks outlive several threads. */
#include "workload.h"

#include <semaphore.h>

enum { SESSIONS = 8, LIVE_BLOCKS = 5000 };

struct session {
    _Alignas(128) struct block **live;
    size_t generations_left;
    uint64_t random, sum;
};

static size_t steps;
static sem_t closed;

static void *serve_request(void *argument) {
    struct session *session = argument;
    pthread_detach(pthread_self());
    for (size_t step = 0; step < steps; step++) {
        size_t index = random_below(&session->random, LIVE_BLOCKS);
        session->sum += block_free(session->live[index]);
        session->live[index] = block_new(random_small_bytes(&session->random));
    }
    if (session->generations_left-- > 1)
        thread_start(serve_request, session);
    else
        sem_post(&closed);
    return NULL;
}

int main(int argc, char **argv) {
    size_t generations = argument_or(argc, argv, 1, 150);
    steps = argument_or(argc, argv, 2, 2000);
    struct session sessions[SESSIONS];
    sem_init(&closed, 0, 0);
    for (size_t i = 0; i < SESSIONS; i++) {
        sessions[i] =
            (struct session){checked(calloc(LIVE_BLOCKS, sizeof(struct block *))), generations, i, 0};
        thread_start(serve_request, &sessions[i]);
    }
    for (size_t i = 0; i < SESSIONS; i++)
        sem_wait(&closed);
    uint64_t sum = 0;
    for (size_t i = 0; i < SESSIONS; i++)
        sum += sessions[i].sum + blocks_free(sessions[i].live, LIVE_BLOCKS);
    return print_checksum(sum);
}
