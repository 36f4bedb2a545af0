/* churn ROUNDS BYTES TOUCHED_BYTES KEPT: maps and unmaps all the time, beside KEPT mappings that stay. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static char *map(size_t bytes, int protection) {
    char *start = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        perror("mmap");
        exit(1);
    }
    return start;
}

int main(int argc, char **argv) {
    if (argc != 5)
        return 2;
    size_t rounds = strtoul(argv[1], NULL, 0), bytes = strtoul(argv[2], NULL, 0);
    size_t touched_bytes = strtoul(argv[3], NULL, 0), kept = strtoul(argv[4], NULL, 0);
    for (size_t i = 0; i < kept; i++)
        map(bytes, i % 2 ? PROT_READ : PROT_NONE);
    for (size_t round = 0; round < rounds; round++) {
        volatile char *start = map(bytes, PROT_READ | PROT_WRITE);
        for (size_t at = 0; at < touched_bytes; at += 4096)
            start[at] = 1;
        if (munmap((void *)start, bytes) != 0)
            return 1;
    }
    return 0;
}
