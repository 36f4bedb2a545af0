#include "call_meter.h"

#include "support.h"

#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

/* As a sixth argument, this lets a call through the filter. Only mmap has one, and an anonymous mapping
 * ignores it. */
enum { PASSWORD = 0x67680000 };

struct work {
    size_t system_calls, released_bytes, faults;
};

static volatile struct work current;
static struct work most;
static size_t faults_before;

/* Gives the place of the result. */
static long *read_arguments(mcontext_t *machine, long arguments[5]) {
#if defined(__x86_64__)
    static const int registers[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8};
    for (size_t i = 0; i < COUNT_OF(registers); i++)
        arguments[i] = machine->gregs[registers[i]];
    return (long *)&machine->gregs[REG_RAX];
#else
    memcpy(arguments, machine->regs, 5 * sizeof *arguments);
    return (long *)&machine->regs[0];
#endif
}

/* A stretch with a hole in it counts in full. */
static size_t resident_bytes_in(char *start, size_t bytes) {
    unsigned char states[512];
    size_t page = page_bytes(), resident = 0;
    for (size_t left = (bytes + page - 1) / page; left > 0;) {
        size_t pages = left < sizeof states ? left : sizeof states;
        if (mincore(start, pages * page, states) != 0)
            memset(states, 1, pages);
        for (size_t i = 0; i < pages; i++)
            resident += states[i] & 1;
        start += pages * page;
        left -= pages;
    }
    return resident * page;
}

static bool releases(int number, const long arguments[5]) {
    return number == SYS_munmap || (number == SYS_mmap && (arguments[3] & MAP_FIXED)) ||
           (number == SYS_madvise && (arguments[2] == MADV_DONTNEED || arguments[2] == MADV_FREE));
}

static void count_and_make_call(int signal, siginfo_t *info, void *context) {
    (void)signal;
    int saved_errno = errno;
    long words[5];
    long *result = read_arguments(&((ucontext_t *)context)->uc_mcontext, words);
    current.system_calls++;
    if (releases(info->si_syscall, words))
        current.released_bytes += resident_bytes_in((char *)words[0], (size_t)words[1]);
    long value = syscall(info->si_syscall, words[0], words[1], words[2], words[3], words[4], (long)PASSWORD);
    *result = value == -1 ? -errno : value;
    errno = saved_errno;
}

static void check_meter(void) {
    meter_begin();
    char *mapping = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mapping != MAP_FAILED);
    memset(mapping, 1, MIB);
    CHECK(munmap(mapping, MIB) == 0);
    meter_end();
    CHECK(most.system_calls == 2 && most.released_bytes == MIB && most.faults > 0);
    most = (struct work){0};
}

void meter_install(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[5])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PASSWORD, 8, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 7, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_munmap, 6, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 5, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mremap, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 2),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, MAP_ANONYMOUS, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };
    struct sigaction action = {.sa_sigaction = count_and_make_call, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGSYS, &action, NULL) == 0);
    install_filter(filter, COUNT_OF(filter));
    check_meter();
}

void meter_begin(void) {
    current.system_calls = 0;
    current.released_bytes = 0;
    faults_before = thread_page_faults();
}

static size_t larger(size_t one, size_t other) {
    return one > other ? one : other;
}

void meter_end(void) {
    most.faults = larger(most.faults, thread_page_faults() - faults_before);
    most.system_calls = larger(most.system_calls, current.system_calls);
    most.released_bytes = larger(most.released_bytes, current.released_bytes);
}

void meter_print(void) {
    print_figure("system_calls", most.system_calls);
    print_figure("released", most.released_bytes);
    print_figure("faulted", most.faults * page_bytes());
}
