/* Usage: mappings STEPS MOST_PAGES
 * Replaces random mappings of up to that many pages, and writes to the first page of each. */
#include "workload.h"

#include <sys/mman.h>

enum { LIVE_MAPPINGS = 64, PAGE_BYTES = 4096 };

int main(int argc, char **argv) {
    size_t steps = argument_or(argc, argv, 1, 100000), most_pages = argument_or(argc, argv, 2, 1);
    struct block *live[LIVE_MAPPINGS] = {0};
    uint64_t random = 1, sum = 0;
    for (size_t step = 0; step < steps; step++) {
        struct block **mapping = &live[random_below(&random, LIVE_MAPPINGS)];
        if (*mapping) {
            sum += (*mapping)->bytes;
            munmap(*mapping, (*mapping)->bytes);
        }
        size_t bytes = (1 + random_below(&random, most_pages)) * PAGE_BYTES;
        void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *mapping = checked(start == MAP_FAILED ? NULL : start);
        (*mapping)->bytes = bytes;
    }
    return print_checksum(sum);
}
