/* Three mappings of 16 MiB, all resident: a quarter of one is read in a loop, half of one is written, and the
 * last is left alone. Prints their addresses. With an argument, the main thread ends and another does the
 * work. It ends with its standard input, and so with the test, however that ends. */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAPPING_BYTES = 16 << 20, GAP_BYTES = 1 << 20 };

static char *new_mapping(void) {
    char *reserved = mmap(NULL, MAPPING_BYTES + 2 * GAP_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *mapping = reserved + GAP_BYTES;
    if (reserved == MAP_FAILED || mprotect(mapping, MAPPING_BYTES, PROT_READ | PROT_WRITE) != 0)
        _exit(1);
    madvise(mapping, MAPPING_BYTES, MADV_NOHUGEPAGE);
    printf("%p ", (void *)mapping);
    return memset(mapping, 1, MAPPING_BYTES);
}

static void *touch_for_ever(void *unused) {
    volatile char *read_only = new_mapping();
    volatile char *written = new_mapping();
    new_mapping();
    if (puts("") < 0 || fflush(stdout) != 0)
        return unused;
    while (poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 5) <= 0) {
        for (size_t at = 0; at < MAPPING_BYTES / 4; at += 4096)
            (void)read_only[at];
        for (size_t at = 0; at < MAPPING_BYTES / 2; at += 4096)
            written[at] = 2;
    }
    _exit(0);
}

int main(int count, char **arguments) {
    (void)arguments;
    if (count == 1)
        touch_for_ever(NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, touch_for_ever, NULL);
    pthread_exit(NULL);
}
