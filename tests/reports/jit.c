/* A program with generated code: COUNT copies of a function that calls malloc, the first for 12345 bytes and
 * the others for 100. It prints its pid and the first one's address and size, and waits for a line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Makes a frame record, and calls its second argument with its first. */
#if defined(__x86_64__)
static const unsigned char code[16] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#else
static const unsigned code[8] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif

typedef void *generated(size_t bytes, void *(*allocate)(size_t));

static void *volatile kept;

int main(int argc, char **argv) {
    size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 1, bytes = count * sizeof code;
    char *copies = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copies == MAP_FAILED)
        return 1;
    for (size_t i = 0; i < count; i++)
        memcpy(copies + i * sizeof code, code, sizeof code);
    mprotect(copies, bytes, PROT_READ | PROT_EXEC);
    __builtin___clear_cache(copies, copies + bytes);
    for (size_t i = 0; i < count; i++)
        kept = ((generated *)(copies + i * sizeof code))(i == 0 ? 12345 : 100, malloc);
    printf("%d %lx %zx\n", getpid(), (unsigned long)copies, sizeof code);
    fflush(stdout);
    getchar();
    return 0;
}
