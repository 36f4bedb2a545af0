/* Sound programs, which guarding must not disturb. */
#include "scenario.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* Enough for pages to move from freed blocks to new ones. */
static void use_many_blocks(void) {
    for (int i = 0; i < 5000; i++)
        free(filled(100, 1));
}

static void *churn(void *seed) {
    enum { BLOCKS = 64 };
    uint64_t state = (uintptr_t)seed + 1;
    char *blocks[BLOCKS] = {0};
    size_t sizes[BLOCKS] = {0};
    for (int step = 0; step < 4000; step++) {
        size_t i = next_random(&state) % BLOCKS, size = random_size(&state, 200 * KIB);
        CHECK(!blocks[i] ||
              (malloc_usable_size(blocks[i]) == sizes[i] && is_filled(blocks[i], sizes[i], (int)i)));
        size_t alignment = (size_t)16 << next_random(&state) % 12;
        if (step % 3 == 0) {
            blocks[i] = realloc(blocks[i], size);
            CHECK(is_filled(blocks[i], size < sizes[i] ? size : sizes[i], (int)i));
        } else {
            free(blocks[i]);
            blocks[i] = step % 3 == 1 ? calloc(1, size) : memalign(alignment, size);
            CHECK(step % 3 == 1 ? is_filled(blocks[i], size, 0) : (uintptr_t)blocks[i] % alignment == 0);
        }
        CHECK((uintptr_t)blocks[i] % 16 == 0);
        memset(blocks[i], (int)i, sizes[i] = size);
    }
    for (size_t i = 0; i < BLOCKS; i++)
        free(blocks[i]);
    return NULL;
}

SCENARIO(threads_and_forks) {
    use_many_blocks();
    pthread_t threads[] = {start_thread(churn, (void *)1), start_thread(churn, (void *)2)};
    for (int i = 0; i < 20; i++) {
        char *block = filled(100, 7);
        pid_t child = fork();
        if (child == 0) {
            CHECK(is_filled(block, 100, 7));
            free(block);
            free(filled(100, 8));
            _exit(0);
        }
        CHECK(child_succeeds(child));
        free(block);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join_thread(threads[i]);
}

/* As a container's runtime makes one. No fork handler runs. */
SCENARIO(child_of_a_raw_clone) {
    use_many_blocks();
    char *block = filled(100, 7);
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    free(block);
    free(filled(100, 8));
    if (child == 0)
        _exit(0);
    CHECK(child_succeeds(child));
}

SCENARIO(locked_memory) {
    for (size_t i = 0; i < size; i++)
        use_many_blocks();
    char *early = filled(100, 1);
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
        CHECK(errno == ENOMEM || errno == EPERM);
    free(early);
    for (int i = 0; i < 2000; i++)
        free(filled(100, 2));
}

SCENARIO(discards_a_page_of_its_own) {
    use_many_blocks();
    size_t page_bytes = (size_t)getpagesize();
    char *block = filled(page_bytes, 1);
    CHECK((uintptr_t)block % page_bytes != 0 ||
          (madvise(block, page_bytes, MADV_DONTNEED) == 0 && is_filled(block, page_bytes, 0)));
}

SCENARIO(gets_the_lowest_descriptor) {
    int first = open("/dev/null", O_RDONLY);
    use_many_blocks();
    CHECK(open("/dev/null", O_RDONLY) == first + 1);
}

/* Prints the mappings and the resident KiB. */
SCENARIO(keep_blocks) {
    for (size_t i = 0; i < size; i++)
        hide(filled(1000, 1));
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    size_t lines = 0;
    for (int c; (c = getc(maps)) != EOF;)
        lines += c == '\n';
    printf("%zu %zu\n", lines, resident_bytes() / KIB);
    fclose(maps);
}

/* Prints the KiB in huge pages, for 128 MiB of small blocks with one of `size` after each MiB. */
SCENARIO(long_blocks_among_small) {
    for (size_t i = 0; i < 128 * KIB; i++)
        hide(malloc(i % KIB == 0 ? size : 1000));
    FILE *sums = fopen("/proc/self/smaps_rollup", "r");
    CHECK(sums);
    for (char line[128]; fgets(line, sizeof line, sums);)
        if (strncmp(line, "AnonHugePages:", strlen("AnonHugePages:")) == 0)
            printf("%s", strchr(line, ':') + 1);
    fclose(sums);
}

/* Says its process id, and waits for the end of its input. */
SCENARIO(hold_blocks) {
    for (size_t i = 0; i < size; i++) {
        hide(filled(1000, 1));
        free(filled(5000, 1));
    }
    void **kept = calloc(size, sizeof *kept);
    for (size_t i = 0; i < size; i++)
        kept[i] = filled(1000, 1);
    for (size_t i = 0; i < size; i++)
        free(kept[i]);
    free(kept);
    char text[16];
    CHECK(write(1, text, (size_t)snprintf(text, sizeof text, "%d\n", getpid())) > 0);
    CHECK(read(0, text, 1) == 0);
}

/* A server, by its socket. Each round leaks `size` bytes, and the records of freed blocks pile up. */
SCENARIO(serve) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    for (int round = 0; round < 200; round++) {
        for (int i = 0; i < 1500; i++)
            free(filled(64, 1));
        if (size > 0)
            hide(filled(size, 1));
        usleep(20000);
    }
}

/* Prints its page faults. */
SCENARIO(cycle_a_buffer) {
    for (int i = 0; i < (size < KIB ? 40000 : 4000); i++)
        free(filled(size, 1));
    struct rusage used;
    CHECK(getrusage(RUSAGE_SELF, &used) == 0);
    printf("%ld\n", used.ru_minflt);
}

/* Each path of `depth` calls is a stack of its own. */
__attribute__((noinline)) static void branch_out(size_t depth) {
    if (depth == 0) {
        free(hide(malloc(0)));
        return;
    }
    branch_out(depth - 1);
    branch_out(hide_size(depth - 1));
    hide(NULL);
}

SCENARIO(many_stacks) {
    branch_out(size);
    hide(filled(32 * MIB, 1));
}

/* The kernel holds such pages while a child has them, a pipe refers to them or a device writes to them. */
SCENARIO(lends_pages_to_the_kernel) {
    use_many_blocks();
    int ends[2], file = open("/proc/self/exe", O_RDONLY | O_DIRECT);
    CHECK(pipe(ends) == 0);
    for (int i = 0; i < 100; i++) {
        char *sent = filled(100, i), *received = calloc(1, 100), *sector = memalign(512, 512);
        CHECK(vmsplice(ends[1], &(struct iovec){sent, 100}, 1, 0) == 100);
        CHECK(is_filled(received, 100, 0) && read(ends[0], received, 100) == 100 &&
              is_filled(received, 100, i));
        ssize_t count = pread(file, sector, 512, 0);
        CHECK(count == 512 ? memcmp(sector, "\177ELF", 4) == 0 : errno != EFAULT);
        madvise((void *)((uintptr_t)sent & -(uintptr_t)getpagesize()), 1, MADV_PAGEOUT);
        CHECK(is_filled(sent, 100, i));
        free(sent);
        free(received);
        free(sector);
    }
}

/* Such a child has the parent's descriptors but its own memory. */
SCENARIO(child_that_shares_descriptors) {
    use_many_blocks();
    int to_parent[2], to_child[2];
    char byte = 0;
    CHECK(pipe(to_parent) == 0 && pipe(to_child) == 0);
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        CHECK(prctl(PR_SET_PDEATHSIG, (long)SIGKILL) == 0);
        hide(filled(100, 8));
        _exit(write(to_parent[1], &byte, 1) != 1 || read(to_child[0], &byte, 1) != 1);
    }
    CHECK(read(to_parent[0], &byte, 1) == 1);
    for (int i = 0; i < 100; i++)
        hide(filled(100, 9));
    CHECK(write(to_child[1], &byte, 1) == 1 && child_succeeds(child));
}

SCENARIO(free_all) {
    char **blocks = pointer_array(size);
    for (size_t i = 0; i < size; i++)
        blocks[i] = filled(100, 1);
    for (size_t i = 0; i < size; i++)
        free(blocks[i]);
}

SCENARIO(absurd_size) {
    CHECK(malloc(hide_size((size_t)1 << 46)) == NULL && errno == ENOMEM);
}

SCENARIO(in_a_sandbox) {
#define ALLOW(call) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  ALLOW(mmap),
                                  ALLOW(munmap),
                                  ALLOW(mremap),
                                  ALLOW(mprotect),
                                  ALLOW(madvise),
                                  ALLOW(futex),
                                  ALLOW(clock_gettime),
                                  ALLOW(exit_group),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL)};
    use_many_blocks();
    char *early = filled(100, 1);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
    CHECK(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(steps), steps}) ==
          0);
    free(early);
    churn(NULL);
}
