/* Hosts that load code, lock themselves in or pull the floor away. */
#include "scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static const size_t sizes[] = {24, 5000, 300 * KIB, 3 * MIB, 9 * MIB, 40 * MIB};

static void *use_the_heap(void *unused) {
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char *block = hide(malloc(sizes[i]));
        CHECK(block);
        block[sizes[i] - 1] = 1;
        free(block);
    }
    return unused;
}

SCENARIO(small_program) {
    use_the_heap(NULL);
    CHECK(close(open("/dev/null", O_RDONLY)) == 0);
    CHECK(mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    join_thread(start_thread(use_the_heap, NULL));
}

static void *allocate(void *size) {
    return malloc((size_t)size);
}

SCENARIO(print_second_threads_block) {
    char *first = hide(malloc(size));
    CHECK(first);
    free(first);
    puts(join_thread(start_thread(allocate, (void *)size)) ? "block" : "null");
}

SCENARIO(tiny_program_aborts) {
    hide(filled(100, 1));
    hide(filled(100 * KIB, 1));
    abort();
}

static void *load_plugin(int flags) {
    void *plugin = dlopen(getenv("PLUGIN"), RTLD_NOW | flags);
    if (!plugin)
        scenario_fail(__FILE__, __LINE__, dlerror());
    return plugin;
}

static void *use_and_close(void *library) {
    void *(*its_malloc)(size_t) = (void *(*)(size_t))dlsym(library, "malloc");
    void (*its_free)(void *) = (void (*)(void *))dlsym(library, "free");
    CHECK(its_malloc && its_malloc != malloc);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char *block = its_malloc(sizes[i]);
        CHECK(block);
        block[sizes[i] - 1] = 1;
        its_free(block);
    }
    CHECK(dlclose(library) == 0);
    return NULL;
}

/* The thread ends after dlclose, and so do a fork and the process: all run code that the library registered.
 */
SCENARIO(library_arrives_through_dlopen) {
    use_the_heap(NULL);
    join_thread(start_thread(use_and_close, load_plugin(RTLD_LOCAL)));
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(child_succeeds(child));
    use_the_heap(NULL);
}

SCENARIO(deep_bound_plugin_frees_the_hosts_block) {
    void (*plugin_free)(void *) = (void (*)(void *))dlsym(load_plugin(RTLD_DEEPBIND), "plugin_free");
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        plugin_free(malloc(sizes[i]));
}

SCENARIO(new_fails_in_a_plugin_of_a_c_host) {
    CHECK(!dlsym(RTLD_DEFAULT, "__cxa_throw"));
    bool (*new_fails_well)(void) = (bool (*)(void))dlsym(load_plugin(RTLD_LOCAL), "plugin_new_fails_well");
    CHECK(new_fails_well());
}

static void refuse_system_call(unsigned number) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(code), code};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

SCENARIO(free_keeps_errno_when_system_calls_fail) {
    static const unsigned refused[] = {SYS_munmap, SYS_madvise, SYS_mprotect, SYS_mmap, SYS_mremap};
    size_t count = 128 * MIB / size;
    char **blocks = pointer_array(count);
    for (size_t i = 0; i < count; i++)
        CHECK((blocks[i] = malloc(size)));
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        refuse_system_call(refused[i]);
    for (size_t i = 0; i < count; i++) {
        errno = EDOM;
        free(blocks[i]);
        CHECK(*(volatile int *)&errno == EDOM);
    }
}

/* Prints what the kernel answers, which the test compares with the same on glibc. */
SCENARIO(host_pulls_the_floor_away) {
    use_the_heap(NULL);
    closefrom(3);
    use_the_heap(NULL);
    printf("first descriptor %d\n", open("/dev/null", O_RDONLY));
    CHECK(chdir("/") == 0 && clearenv() == 0);
    use_the_heap(NULL);
    pid_t child = fork();
    if (child == 0) {
        use_the_heap(NULL);
        printf("unshare %d\n", unshare(CLONE_NEWUSER));
        use_the_heap(NULL);
        _exit(0);
    }
    CHECK(child_succeeds(child));
    printf("chroot %d\n", chroot("/dev"));
    printf("setuid %d\n", setuid(65534));
    closefrom(0);
    use_the_heap(NULL);
}

/* The kernel does not take locked pages back, so they keep their contents. */
SCENARIO(all_memory_is_locked) {
    free(filled(100, 1));
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    use_the_heap(NULL);
    for (size_t round = 0; round < 15; round++) {
        size_t bytes = sizes[round / 3];
        char *block = calloc(1, bytes);
        CHECK(block && is_filled(block, bytes, 0));
        free(memset(block, 1, bytes));
        malloc_trim(0);
    }
}
