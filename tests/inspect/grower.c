/* grower: has a large mapping, and lengthens it for ever after it reads a line. No page of that is touched.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

/* The advice merges it with the one below. */
static char *map(char *address, size_t bytes, int flags) {
    char *start = mmap(address, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        _exit(1);
    madvise(start, bytes, MADV_NOHUGEPAGE);
    return start;
}

static void say(const char *word) {
    if (puts(word) < 0 || fflush(stdout) != 0)
        _exit(1);
}

int main(void) {
    char *end = (char *)0x2000000000;
    memset(map(end, 300 * MIB, MAP_PRIVATE | MAP_FIXED_NOREPLACE), 1, 300 * MIB);
    end += 300 * MIB;
    memset(map(NULL, 16 * MIB, MAP_PRIVATE), 1, 12 * MIB);
    memset(map(NULL, 8 * MIB, MAP_SHARED), 1, 5 * MIB);
    const volatile char *only_read = map(NULL, 8 * MIB, MAP_PRIVATE);
    for (size_t at = 0; at < 8 * MIB; at += 4096)
        (void)only_read[at];
    say("ready");
    getchar();
    say("growing");
    for (size_t page = (size_t)getpagesize();; end += page) {
        map(end, page, MAP_PRIVATE | MAP_FIXED_NOREPLACE);
        usleep(50);
    }
}
