/* soft_dirty COMMAND...: relies on its soft-dirty bits, as an incremental garbage collector does. It clears
 * them, writes half of a block's pages and runs the shell command, in which $PPID is its id. Then it prints
 * how many pages have the bit. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGES = 256, SOFT_DIRTY_BIT = 55 };

static void *volatile watched;

int main(int count, char **arguments) {
    size_t page_bytes = (size_t)getpagesize();
    watched = calloc(1, 8 << 20);
    char *pages = mmap(NULL, PAGES * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* A new mapping that merged with this one would make all of it dirty. */
    if (count != 2 || pages == MAP_FAILED || madvise(pages, PAGES * page_bytes, MADV_DONTFORK) != 0)
        return 1;
    memset(pages, 1, PAGES * page_bytes);
    if (write(open("/proc/self/clear_refs", O_WRONLY), "4", 1) != 1)
        return 1;
    memset(pages, 2, PAGES / 2 * page_bytes);

    uint64_t entries[PAGES];
    off_t at = (off_t)((uintptr_t)pages / page_bytes * sizeof *entries);
    // NOLINTNEXTLINE(cert-env33-c): the command is the test's
    if (system(arguments[1]) != 0 ||
        pread(open("/proc/self/pagemap", O_RDONLY), entries, sizeof entries, at) != sizeof entries)
        return 1;
    unsigned dirty = 0;
    for (size_t i = 0; i < PAGES; i++)
        dirty += entries[i] >> SOFT_DIRTY_BIT & 1;
    printf("%u\n", dirty);
    return 0;
}
