/* web_server [LABEL]: a server whose heap has something for every section of the page. It fills a cache,
 * serves requests that each leave a session behind, and forks one worker. LABEL names a last mark. */
#include <glassheap.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 40, ROUND_US = 25000, HELPERS = 3 };
enum { CACHE_ENTRIES = 20000, ENTRY_BYTES = 1000, INDEX_BYTES = 8 << 20, WORKER_BYTES = 5 << 20 };
enum { REQUESTS = 200000, REQUEST_BYTES = 240, REQUESTS_PER_SESSION = 16 };

static void *cache[CACHE_ENTRIES], *requests[REQUESTS], *sessions[REQUESTS / REQUESTS_PER_SESSION];
static void *volatile index_table;

static inline __attribute__((always_inline)) void *filled(void *block, size_t bytes) {
    if (block == NULL)
        abort();
    return memset(block, 1, bytes);
}

static void mark(const char *label) {
    if (glassheap_mark)
        glassheap_mark(label);
}

static void *cache_entry_new(void) {
    return filled(malloc(ENTRY_BYTES), ENTRY_BYTES);
}

static void *index_new(void) {
    return filled(malloc(INDEX_BYTES), INDEX_BYTES);
}

static void warm_cache(void) {
    index_table = index_new();
    for (size_t i = 0; i < CACHE_ENTRIES; i++) {
        cache[i] = cache_entry_new();
        if (i % (CACHE_ENTRIES / 10) == 0)
            usleep(ROUND_US);
    }
}

static void *request_parse(void) {
    return filled(malloc(REQUEST_BYTES), REQUEST_BYTES);
}

static void *session_new(void) {
    return filled(malloc(REQUEST_BYTES), REQUEST_BYTES);
}

static void handle_request(size_t number) {
    requests[number] = request_parse();
    if (number % REQUESTS_PER_SESSION == 0)
        sessions[number / REQUESTS_PER_SESSION] = session_new();
}

static void serve(void) {
    for (size_t i = 0; i < REQUESTS; i++) {
        handle_request(i);
        if (i % (REQUESTS / ROUNDS) == 0)
            usleep(ROUND_US);
    }
}

static void drain(void) {
    for (size_t i = 0; i < REQUESTS; i++) {
        free(requests[i]);
        if (i % (REQUESTS / 10) == 0)
            usleep(ROUND_US);
    }
    free(index_table);
}

static void run_worker(void) {
    pid_t worker = fork();
    if (worker == 0) {
        index_table = filled(malloc(WORKER_BYTES), WORKER_BYTES);
        mark("worker ready");
        _exit(0);
    }
    waitpid(worker, NULL, 0);
}

static void *help(void *barrier) {
    pthread_barrier_wait(barrier);
    return NULL;
}

int main(int argc, char **argv) {
    run_worker();
    warm_cache();
    mark("cache warm");

    pthread_t helpers[HELPERS];
    pthread_barrier_t served;
    pthread_barrier_init(&served, NULL, HELPERS + 1);
    for (size_t i = 0; i < HELPERS; i++)
        pthread_create(&helpers[i], NULL, help, &served);
    serve();
    mark("busy");
    pthread_barrier_wait(&served);
    for (size_t i = 0; i < HELPERS; i++)
        pthread_join(helpers[i], NULL);

    drain();
    mark(argc > 1 ? argv[1] : "drained");
    usleep(10 * ROUND_US);
    return cache[0] == NULL || sessions[0] == NULL;
}
