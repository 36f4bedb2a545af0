/* What hosts ask of the allocator, and do beside it. */
#include "scenario.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

__attribute__((weak)) void malloc_disable(void);
__attribute__((weak)) void malloc_enable(void);

static size_t disabled, enabled;

static void use_the_heap(uint64_t *random) {
    size_t bytes = random_size(random, 300 * KIB);
    int fill = (int)(next_random(random) % 256);
    char *block = filled(bytes, fill);
    CHECK(is_filled(block, bytes, fill));
    free(block);
}

static void *enable_each_time(void *rounds) {
    uint64_t random = 1;
    for (size_t round = 1; round <= (size_t)rounds; round++) {
        while (__atomic_load_n(&disabled, __ATOMIC_ACQUIRE) < round)
            sched_yield();
        malloc_enable();
        for (int i = 0; i < 10; i++)
            use_the_heap(&random);
        __atomic_store_n(&enabled, round, __ATOMIC_RELEASE);
    }
    return NULL;
}

SCENARIO(enabled_while_the_disabler_allocates) {
    uint64_t random = 2;
    alarm(300);
    pthread_t thread = start_thread(enable_each_time, (void *)size);
    for (size_t round = 1; round <= size; round++) {
        malloc_disable();
        use_the_heap(&random);
        __atomic_store_n(&disabled, round, __ATOMIC_RELEASE);
        while (__atomic_load_n(&enabled, __ATOMIC_ACQUIRE) < round)
            use_the_heap(&random);
    }
    join_thread(thread);
}

static void *disable(void *unused) {
    malloc_disable();
    return unused;
}

SCENARIO(enabled_after_the_disabler_ended) {
    alarm(300);
    join_thread(start_thread(disable, NULL));
    malloc_enable();
    malloc_enable();
    free(filled(MIB, 1));
}

SCENARIO(forks_while_disabled) {
    alarm(300);
    join_thread(start_thread(enable_each_time, NULL));
    malloc_disable();
    pid_t child = fork();
    malloc_enable();
    join_thread(start_thread(disable, NULL));
    malloc_enable();
    free(filled(MIB, 1));
    if (child == 0)
        _exit(0);
    CHECK(child_succeeds(child));
}

SCENARIO(mallinfo2_counts_each_block_once) {
    size_t count = 500 * MIB / size;
    char **blocks = pointer_array(count);
    struct mallinfo2 before = mallinfo2();
    for (size_t i = 0; i < count; i++)
        CHECK((blocks[i] = malloc(size)));
    struct mallinfo2 now = mallinfo2();
    CHECK(now.arena == now.uordblks + now.fordblks);
    size_t used = now.uordblks + now.hblkhd - before.uordblks - before.hblkhd;
    CHECK(used >= count * size);
    CHECK_AT_MOST(used, 505 * MIB);
    CHECK_AT_MOST(now.arena + now.hblkhd, 750 * MIB);
    for (size_t i = 0; i < count; i++)
        free(blocks[i]);
    now = mallinfo2();
    CHECK_AT_MOST(now.uordblks + now.hblkhd, MIB);
}

static size_t profile_bytes(void) {
    struct stat file;
    CHECK(stat(getenv("PROFILE"), &file) == 0);
    return (size_t)file.st_size;
}

/* Until the profile has grown `size` times. A descriptor of the library's would shift the numbers. */
SCENARIO(closes_and_reopens_descriptors) {
    alarm(300);
    for (size_t lines = 0, bytes = profile_bytes(); lines < size;) {
        for (int descriptor = 3; descriptor < 16; descriptor++)
            close(descriptor);
        for (int descriptor = 3; descriptor < 8; descriptor++)
            CHECK(open("/dev/null", O_RDONLY) == descriptor);
        size_t now = profile_bytes();
        lines += now > bytes;
        bytes = now;
        for (int descriptor = 3; descriptor < 8; descriptor++)
            CHECK(fcntl(descriptor, F_GETFD) == 0);
    }
}

SCENARIO(a_childs_closed_pipe_ends) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    CHECK(close(ends[1]) == 0);
    CHECK(poll(&(struct pollfd){.fd = ends[0]}, 1, 120000) == 1);
    if (child == 0)
        _exit(0);
    CHECK(child_succeeds(child));
}

/* Runs the scenario that $THEN names without close_range, as before Linux 5.9; with 2, also without unshare.
 */
SCENARIO(without_close_range) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close_range, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, size == 2 ? SYS_unshare : SYS_close_range, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(code), code};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    CHECK(execl("/proc/self/exe", "host", getenv("THEN"), "3", (char *)NULL) == 0);
}

SCENARIO(forks) {
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(child_succeeds(child));
}

SCENARIO(each_way_to_allocate) {
    void *aligned = NULL;
    CHECK(posix_memalign(&aligned, 64, size) == 0);
    void *blocks[] = {aligned,
                      calloc(1, size),
                      reallocarray(filled(size, 1), size, 2),
                      aligned_alloc(64, 64),
                      memalign(64, size),
                      valloc(size)};
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        CHECK(blocks[i]);
        free(hide(blocks[i]));
    }
}

SCENARIO(syscall_passes_everything_on) {
    int file = memfd_create("pages", 0);
    long page_bytes = getpagesize();
    CHECK(file >= 0 && pwrite(file, "second", 7, page_bytes) == 7);
    const char *text = (char *)syscall(SYS_mmap, NULL, page_bytes, PROT_READ, MAP_PRIVATE, file, page_bytes);
    CHECK(text != MAP_FAILED && strcmp(text, "second") == 0);
    CHECK(syscall(SYS_close, -1) == -1 && errno == EBADF);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_prctl, PR_GET_DUMPABLE, 0, 0, 0, 0) == 1);
}

#ifdef __x86_64__
static void end_child(void) {
    syscall(SYS_exit, 7);
}

/* libc's syscall returns to whatever lies on top of the child's stack. */
SCENARIO(syscall_returns_on_a_new_stack) {
    static _Alignas(16) void (*stack[4096])(void);
    void (**top)(void) = &stack[COUNT_OF(stack) - 16];
    *top = end_child;
    int status = 0;
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, top, NULL, NULL, 0);
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 7 << 8);
}
#endif

SCENARIO(probes_a_feigned_seccomp) {
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {COUNT_OF(steps), steps};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) == 0);
    steps[0].k = UINT32_MAX / 2;
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
}
