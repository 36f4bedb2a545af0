/* What a program sees of SIGSEGV. Each scenario prints it, for a comparison with a run without the library.
 */
#include "scenario.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static sigjmp_buf back;
static char other_stack[64 * KIB];

static void print_action(void);

static void with_info(int number, siginfo_t *info, void *context) {
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    printf("signal %d code %d at %p, context %d, other stack %d, blocked %d %d\n", number, info->si_code,
           info->si_addr, context != NULL, (uintptr_t)&blocked - (uintptr_t)other_stack < sizeof other_stack,
           sigismember(&blocked, SIGSEGV), sigismember(&blocked, SIGUSR1));
    print_action();
    siglongjmp(back, 1);
}

// NOLINTBEGIN(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c): the faults are raised outside libc
static void plain(int number) {
    printf("plain %d\n", number);
    print_action();
    siglongjmp(back, 1);
}

static const char *name_of(void (*handler)(int)) {
    return handler == SIG_DFL                           ? "default"
           : handler == SIG_IGN                         ? "ignore"
           : handler == plain                           ? "plain"
           : (uintptr_t)handler == (uintptr_t)with_info ? "with_info"
                                                        : "other";
}

static void print_action(void) {
    struct sigaction action;
    CHECK(sigaction(SIGSEGV, NULL, &action) == 0);
    printf("%s, flags %x, mask %d\n", name_of(action.sa_handler), (unsigned)action.sa_flags,
           sigismember(&action.sa_mask, SIGUSR1));
}
// NOLINTEND(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c)

static void fault(void) {
    print_action();
    if (sigsetjmp(back, 1) == 0)
        *(volatile char *)hide((void *)24) = 1;
}

SCENARIO(every_flag) {
    static const unsigned flags[] = {SA_SIGINFO, SA_ONSTACK, SA_RESETHAND, SA_NODEFER};
    print_action();
    CHECK(sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL) == 0);
    for (unsigned set = 0; set < 1U << COUNT_OF(flags); set++) {
        struct sigaction action = {.sa_handler = plain}, old;
        for (size_t i = 0; i < COUNT_OF(flags); i++)
            action.sa_flags |= (int)(set >> i & 1 ? flags[i] : 0);
        if (action.sa_flags & SA_SIGINFO)
            action.sa_sigaction = with_info;
        if (set % 3)
            sigaddset(&action.sa_mask, SIGUSR1);
        CHECK(sigaction(SIGSEGV, &action, &old) == 0);
        printf("was %s\n", name_of(old.sa_handler));
        fault();
    }
}

SCENARIO(older_functions) {
    puts(name_of(signal(SIGSEGV, plain)));
    fault();
#ifdef __GLIBC__
    puts(name_of(sysv_signal(SIGSEGV, plain)));
    fault();
#endif
    puts(name_of(sigset(SIGSEGV, plain)));
    fault();
    puts(name_of(signal(SIGSEGV, SIG_IGN)));
    CHECK(raise(SIGSEGV) == 0);
    puts(name_of(signal(SIGSEGV, SIG_DFL)));
    print_action();
}

SCENARIO(child_of_vfork_resets_its_handler) {
    signal(SIGSEGV, plain);
    // NOLINTBEGIN(*.Vfork,*.vfork,bugprone-unsafe-functions,cert-msc*): as Python's subprocess does
    pid_t child = vfork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        _exit(0);
    }
    // NOLINTEND(*.Vfork,*.vfork,bugprone-unsafe-functions,cert-msc*)
    CHECK(child_succeeds(child));
    fault();
}

SCENARIO(protects_its_own_block) {
    char *block = valloc(2 * (size_t)getpagesize());
    signal(SIGSEGV, plain);
    CHECK(mprotect(block, (size_t)getpagesize(), PROT_NONE) == 0);
    if (sigsetjmp(back, 1) == 0)
        *(volatile char *)block = 1;
}

SCENARIO(wild_write) {
    fault();
}

static void write_past_a_file(void) {
    *(volatile char *)mmap(NULL, 1, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0) = 1;
}

SCENARIO(bus_error) {
    write_past_a_file();
}

SCENARIO(handles_a_bus_error) {
    puts(name_of(signal(SIGBUS, plain)));
    if (sigsetjmp(back, 1) == 0)
        write_past_a_file();
    puts(name_of(signal(SIGBUS, SIG_DFL)));
}

SCENARIO(sends_itself_the_signal) {
    kill(getpid(), SIGSEGV);
    puts("survived");
}

static void say_and_exit(int number) {
    _exit(number);
}

SCENARIO(read_after_free_with_a_handler) {
    signal(SIGSEGV, say_and_exit);
    char *block = calloc(1, 100);
    free(hide(block));
    printf("%d\n", *block);
}
