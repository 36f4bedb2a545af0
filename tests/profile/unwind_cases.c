/* unwind_cases CASE [ARGUMENTS]: samples a stack in one situation and checks it, mostly against backtrace. */
#include "base/options.h"
#include "profile/check.h"
#include "profile/depot.h"
#include "profile/modules.h"
#include "profile/profile.h"
#include "profile/samples.h"

#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define NO_TAIL_CALL() __asm__ volatile("")

static char **arguments;
static uint64_t sampled[GH_MAX_FRAMES];
static size_t sampled_depth;

/* Unwinds without the cache, then often enough to warm that and to get a shortcut. */
static void sample_from(const void *caller) {
    static uintptr_t uncached[GH_MAX_FRAMES];
    size_t depth = gh_unwind(uncached, GH_MAX_FRAMES, caller);
    for (int round = 0; round < 20; round++) {
        struct gh_sample sample;
        gh_profile_record(sampled, 1, 1, caller);
        CHECK(gh_samples_remove((uintptr_t)sampled, &sample));
        sampled_depth = gh_depot_get(sample.site, sampled, GH_MAX_FRAMES);
        CHECK(sampled_depth == depth && uncached[0] == (uintptr_t)caller);
        for (size_t i = 0; i < depth; i++)
            CHECK(gh_frame_address(sampled[i]) == uncached[i]);
    }
}

static GH_NOINLINE void sample(void) {
    sample_from(__builtin_return_address(0));
    NO_TAIL_CALL();
}

static GH_NOINLINE void compare(void) {
    void *expected[GH_MAX_FRAMES + 1];
    size_t depth = (size_t)backtrace(expected, GH_MAX_FRAMES + 1) - 1;
    sample_from(__builtin_return_address(0));
    CHECK(depth >= 2 && sampled_depth == depth);
    size_t interrupted = 0;
    for (size_t i = 0; i < depth; i++) {
        uintptr_t difference = gh_frame_address(sampled[i]) - (uintptr_t)expected[i + 1];
        CHECK(difference <= 1);
        interrupted += difference;
    }
    CHECK(interrupted <= 1);
}

static GH_NOINLINE void recurse(int depth) { // NOLINT(misc-no-recursion): a deep stack is the point
    if (depth > 0)
        recurse(depth - 1);
    else
        compare();
    NO_TAIL_CALL();
}

static void deep(void) {
    recurse(5);
    recurse(1000);
    CHECK(sampled_depth == GH_MAX_FRAMES);
}

static GH_NOINLINE void realigned(size_t bytes, void (*next)(void)) {
    _Alignas(128) char aligned[128];
    char *more = alloca(bytes);
    __asm__ volatile("" : : "r"(aligned), "r"(more) : "memory");
    next();
    NO_TAIL_CALL();
}

static GH_NOINLINE void large_frame(void) {
    char buffer[300000];
    realigned((size_t)getpid() % 512 + 1, compare);
    __asm__ volatile("" : : "r"(buffer) : "memory");
}

static void odd_frames(void) {
    realigned((size_t)getpid() % 512 + 1, large_frame);
}

/* Both paths reach `compare` at the same stack pointer, and the second leaves the first's frames untouched in
 * its own unwritten middle. Only the saved frame pointer tells them apart. */
static GH_NOINLINE void descend_to(uintptr_t floor) {
    char *gap = alloca((uintptr_t)__builtin_frame_address(0) - floor);
    __asm__ volatile("" : : "r"(gap) : "memory");
    compare();
    NO_TAIL_CALL();
}

static GH_NOINLINE void detour(uintptr_t floor) {
    char room[4096];
    descend_to(floor);
    __asm__ volatile("" : : "r"(room) : "memory");
}

static void stale_frames(void) {
    void (*volatile paths[])(uintptr_t) = {detour, descend_to};
    uintptr_t floor = (uintptr_t)__builtin_frame_address(0) - 16384;
    for (volatile size_t i = 0; i < 6; i++)
        paths[i % 2](floor);
}

static int compare_items(const void *first, const void *second) {
    compare();
    return *(const int *)first - *(const int *)second;
}

static void through_libc(void) {
    int items[] = {5, 3, 8, 1, 9, 2, 7};
    qsort(items, GH_COUNT_OF(items), sizeof *items, compare_items);
}

static void *thread_main(void *function) {
    ((void (*)(void))function)();
    return NULL;
}

static void thread(void) {
    pthread_t id;
    CHECK(pthread_create(&id, NULL, thread_main, (void *)odd_frames) == 0 && pthread_join(id, NULL) == 0);
}

static char *guarded_stack(size_t bytes) {
    size_t guard_bytes = 64 * GH_KIB;
    char *memory = mmap(NULL, bytes + 2 * guard_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED && mprotect(memory + guard_bytes, bytes, PROT_READ | PROT_WRITE) == 0);
    return memory + guard_bytes;
}

static volatile sig_atomic_t signals;

static void on_signal(int number) {
    (void)number;
    compare();
    signals++;
}

static GH_NOINLINE void leaf(void) {
    for (volatile int i = 0; i < 3; i++) {
    }
}

/* Timer signals land in prologues, epilogues and leaves too. */
static void interrupt_with(int flags) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = flags};
    compare(); /* the first backtrace loads libgcc, which a handler must not do */
    CHECK(sigaction(SIGALRM, &action, NULL) == 0 && raise(SIGALRM) == 0 && signals == 1);
    while (signals < 200) {
        sig_atomic_t before = signals;
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200}, NULL);
        while (signals == before)
            leaf();
    }
}

static void signal_frame(void) {
    interrupt_with(0);
}

static void signal_stack(void) {
    CHECK(sigaltstack(&(stack_t){.ss_sp = guarded_stack(64 * GH_KIB), .ss_size = 64 * GH_KIB}, NULL) == 0);
    interrupt_with(SA_ONSTACK);
}

static void run_as_coroutine(void (*function)(void), size_t usable_bytes) {
    static ucontext_t outer;
    static ucontext_t inner;
    CHECK(getcontext(&inner) == 0);
    inner.uc_stack = (stack_t){.ss_sp = guarded_stack(64 * GH_KIB), .ss_size = usable_bytes};
    inner.uc_link = &outer;
    makecontext(&inner, function, 0);
    CHECK(swapcontext(&outer, &inner) == 0);
}

static GH_NOINLINE void two_pages_deep(void) {
    realigned(8192, sample);
    NO_TAIL_CALL();
}

static void coroutine(void) {
    run_as_coroutine(two_pages_deep, 64 * GH_KIB);
    CHECK(sampled_depth == 3);
}

/* The very first sample does the most. The tests bind at load time, as the library does. */
static void tiny_stack(void) {
#ifdef __OPTIMIZE__
    run_as_coroutine(sample, 3 * GH_KIB);
#else
    run_as_coroutine(sample, 6 * GH_KIB);
#endif
    CHECK(sampled_depth == 1);
}

/* Calls its first argument, from a frame with a frame record, or with its second argument as frame pointer.
 */
#if defined(__x86_64__)
static const uint8_t with_record[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
static const uint8_t with_wild_fp[] = {0x55, 0x48, 0x89, 0xf5, 0xff, 0xd7, 0x5d, 0xc3};
#else
static const uint32_t with_record[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
static const uint32_t with_wild_fp[] = {0xa9bf7bfd, 0xaa0103fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif

static GH_NOINLINE void call_generated(const void *code, uintptr_t fp) {
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    memcpy(page, code, sizeof with_record);
    __builtin___clear_cache(page, page + sizeof with_record);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
    ((void (*)(void (*)(void), uintptr_t))page)(sample, fp);
    CHECK(sampled[0] - (uintptr_t)page < sizeof with_record);
    munmap(page, 4096);
}

static void generated_code(void) {
    sample();
    size_t own_depth = sampled_depth;
    call_generated(with_record, 0);
    CHECK(sampled_depth == own_depth + 2);
}

/* The values reach from this frame, across the stack's end, into its guard. */
static void try_wild_frame_pointers(void) {
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    for (uintptr_t fp = here - 512; fp < here + 4 * GH_KIB; fp += 4)
        call_generated(with_wild_fp, fp);
    const uintptr_t far[] = {0, 8, here + 8 * GH_KIB, here + GH_GIB, UINTPTR_MAX - 7};
    for (size_t i = 0; i < GH_COUNT_OF(far); i++) {
        call_generated(with_wild_fp, far[i]);
        CHECK(sampled_depth == 1);
    }
}

static void wild_frame_pointer(void) {
    run_as_coroutine(try_wild_frame_pointers, 64 * GH_KIB);
}

/* The arguments are pairs: a plugin, and the path to which it is linked before that is loaded. */
static void reload(void) {
    uint64_t frames[8] = {0};
    size_t count = 0;
    for (char **pair = arguments; *pair; pair += 2) {
        unlink(pair[1]);
        CHECK(link(pair[0], pair[1]) == 0);
        void *plugin = dlopen(pair[1], RTLD_NOW);
        CHECK(plugin != NULL);
        ((int (*)(void (*)(void)))dlsym(plugin, "plugin_call"))(compare);
        frames[count++] = sampled[0];
        CHECK(dlclose(plugin) == 0);
    }
    for (size_t i = 0; i < count; i++) {
        const struct gh_profile_module *module = gh_logged_module(gh_frame_module(frames[i]));
        printf("%lx %u %s ", gh_frame_address(frames[i]), gh_frame_module(frames[i]),
               (const char *)gh_log_entry(&gh_profile_books.paths, module->path_at, 1));
        for (size_t k = 0; k < module->build_id_bytes; k++)
            printf("%02x", module->build_id[k]);
        printf("\n");
    }
}

static GH_NOINLINE void print(void) {
    struct gh_printer printer;
    uintptr_t frames[GH_MAX_FRAMES];
    size_t depth = gh_unwind(frames, GH_MAX_FRAMES, NULL);
    gh_printer_to_descriptor(&printer, STDOUT_FILENO);
    for (size_t i = 0; i < depth; i++) {
        gh_profile_print_frame(&printer, frames[i]);
        gh_print(&printer, "\n");
    }
    gh_flush(&printer);
}

#define CASE(function) {#function, function}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {CASE(deep),       CASE(odd_frames),     CASE(stale_frames),       CASE(through_libc),
             CASE(thread),     CASE(signal_frame),   CASE(signal_stack),       CASE(coroutine),
             CASE(tiny_stack), CASE(generated_code), CASE(wild_frame_pointer), CASE(reload),
             CASE(print)};

int main(int argc, char **argv) {
    CHECK(argc >= 2);
    arguments = argv + 2;
    gh_options.sample_bytes = 1;
    gh_profile_start();
    for (size_t i = 0; i < GH_COUNT_OF(cases); i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
