/* A server that leaks, for docs/finding-a-leak.md. It makes up its own requests.
 *
 *     cc -g -O2 examples/leaky_server.c -o leaky_server
 *     glassheap run -- ./leaky_server 5        # seconds to serve; without them it serves until it is stopped
 *
 * It loads a large index once, which is no leak, and frees most of what it allocates. The fault is in
 * handle_request, which forgets the body of a request that it refuses. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { INDEX_PAGES = 12000, PAGE_BYTES = 4000, REQUESTS_PER_ROUND = 400, ROUND_US = 10000 };

struct request {
    unsigned user;
    size_t body_bytes;
    char *body;
};

static char *index_pages[INDEX_PAGES];
static unsigned long checksum;

static void *xmalloc(size_t bytes) {
    void *block = malloc(bytes);
    if (!block)
        abort();
    return block;
}

static void load_index(void) {
    for (int i = 0; i < INDEX_PAGES; i++)
        index_pages[i] = memset(xmalloc(PAGE_BYTES), i, PAGE_BYTES);
}

static char *read_body(size_t bytes) {
    return memset(xmalloc(bytes), 'b', bytes);
}

static struct request *read_request(void) {
    struct request *request = xmalloc(sizeof *request);
    request->user = (unsigned)rand();
    request->body_bytes = 1000 + (size_t)rand() % 4000;
    request->body = read_body(request->body_bytes);
    return request;
}

static void send_reply(const struct request *request) {
    char *reply = memcpy(xmalloc(PAGE_BYTES), index_pages[request->user % INDEX_PAGES], PAGE_BYTES);
    checksum += (unsigned char)reply[request->body_bytes % PAGE_BYTES] + (unsigned char)request->body[0];
    free(reply);
}

/* Not inlined, or the compiler would see that nothing uses the lost body, and never allocate it. */
__attribute__((noinline)) static void handle_request(struct request *request) {
    if (request->user % 10 == 0) {
        free(request); /* The fault: request->body is lost. */
        return;
    }
    send_reply(request);
    free(request->body);
    free(request);
}

static double now_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    double end = now_seconds() + (argc > 1 ? strtod(argv[1], NULL) : 1e9);
    load_index();
    puts("serving");
    fflush(stdout);
    while (now_seconds() < end) {
        for (int i = 0; i < REQUESTS_PER_ROUND; i++)
            handle_request(read_request());
        usleep(ROUND_US);
    }
    printf("done, with checksum %lu\n", checksum);
    return 0;
}
