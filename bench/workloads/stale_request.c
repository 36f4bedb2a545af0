/* A server's requests, of which one in a thousand reads a block that it has freed.
 *
 *     stale_request REQUESTS [FILE [EVERY FIRST]]
 *
 * With a file it has that bug, and keeps the number of the request there, where it outlives a crash. The bug
 * may also come in one of EVERY requests, after the FIRST. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HEADERS = 12, SESSIONS = 4096, BUG_EVERY = 1000 };

struct request {
    uint64_t number;
    char *headers[HEADERS], *body;
};

static char *sessions[SESSIONS];
static volatile uint64_t sink;

static void serve(uint64_t number, int has_bug) {
    struct request *request = malloc(sizeof *request);
    request->number = number;
    size_t body_bytes = 500 + number * 7919 % 3000, used = 0;
    request->body = memset(malloc(body_bytes), ' ', body_bytes);
    for (size_t i = 0; i < HEADERS; i++) {
        request->headers[i] = malloc(32 + 8 * i);
        int length = snprintf(request->headers[i], 32, "header-%zu: %lu", i, number);
        memcpy(request->body + used, request->headers[i], (size_t)length);
        used += (size_t)length;
    }
    uint64_t hash = 0;
    for (size_t i = 0; i < body_bytes; i++)
        hash = hash * 31 + (unsigned char)request->body[i];
    free(sessions[hash % SESSIONS]);
    sessions[hash % SESSIONS] = strdup(request->headers[0]);
    for (size_t i = 0; i < HEADERS; i++)
        free(request->headers[i]);
    free(request->body);
    struct request *volatile stale = request;
    free(request);
    if (has_bug)
        sink = stale->number; // NOLINT(clang-analyzer-unix.Malloc): the bug
}

int main(int count, char **arguments) {
    uint64_t unshared = 0, requests = count > 1 ? strtoull(arguments[1], NULL, 10) : 0;
    uint64_t every = count > 4 ? strtoull(arguments[3], NULL, 10) : BUG_EVERY;
    uint64_t first = count > 4 ? strtoull(arguments[4], NULL, 10) : 0;
    volatile uint64_t *number = &unshared;
    if (count > 2) {
        int file = open(arguments[2], O_RDWR | O_CREAT | O_TRUNC, 0600);
        if (file < 0 || ftruncate(file, sizeof *number) != 0 ||
            (number = mmap(NULL, sizeof *number, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED)
            return 1;
    }
    for (*number = 1; *number <= requests; ++*number)
        serve(*number, count > 2 && *number > first && *number % every == 0);
    return 0;
}
