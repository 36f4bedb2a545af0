/* Touches 1 GiB that may have huge pages, and prints the most CPU time of one fault, in nanoseconds. */
#include "readings.h"

int main(void) {
    const size_t bytes = 1024 * MIB, huge_page_bytes = 2 * MIB;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    checked(memory == MAP_FAILED ? NULL : memory);
    madvise(memory, bytes, MADV_HUGEPAGE);
    uint64_t longest = 0;
    for (size_t offset = 0; offset < bytes; offset += huge_page_bytes) {
        uint64_t began = thread_cpu_ns();
        *(volatile char *)(memory + offset) = 1;
        uint64_t took = thread_cpu_ns() - began;
        longest = took > longest ? took : longest;
    }
    printf("%llu\n", (unsigned long long)longest);
    return 0;
}
