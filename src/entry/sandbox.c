/* Stands in front of prctl and syscall, to learn of a seccomp filter and to stay within it. */
#include "entry/sandbox.h"

#include "base/libc.h"
#include "base/options.h"
#include "base/sys.h"
#include "entry/next_definition.h"
#include "entry/watchpoints.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>

#ifdef __x86_64__
static const struct seccomp_data link_call = {.nr = SYS_readlink, .arch = AUDIT_ARCH_X86_64};
#else
static const struct seccomp_data link_call = {.nr = SYS_readlinkat, .arch = AUDIT_ARCH_AARCH64};
#endif

static const char varying_end[] = "$PLATFORM/libglassheap.so";
static bool kills_on_readlink;

/* In the environment that the kernel gave, which can be written to; or NULL. */
static char *preload;

GH_HIDDEN __attribute__((used)) uintptr_t gh_next_syscall; /* 0 before the constructor */

__attribute__((constructor(102))) static void prepare(void) {
    GH_STORE(gh_next_syscall, gh_next_definition(GH_NEXT_SYSCALL));
    preload = (char *)gh_environment("LD_PRELOAD");
}

static bool holds(const struct sock_filter *jump, uint32_t value) {
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return value == jump->k;
    case BPF_JGT:
        return value > jump->k;
    case BPF_JGE:
        return value >= jump->k;
    default:
        return (value & jump->k) != 0;
    }
}

/* A filter that computes more than a list of calls needs counts as allowing it. */
static uint32_t verdict_on(const struct sock_fprog *filter, const struct seccomp_data *call) {
    uint32_t value = 0;
    for (size_t at = 0; at < filter->len; at++) {
        const struct sock_filter *step = &filter->filter[at];
        if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k <= sizeof *call - sizeof value)
            memcpy(&value, (const char *)call + step->k, sizeof value);
        else if (step->code == (BPF_ALU | BPF_AND | BPF_K))
            value &= step->k;
        else if (step->code == (BPF_JMP | BPF_JA))
            at += step->k;
        else if (BPF_CLASS(step->code) == BPF_JMP && BPF_SRC(step->code) == BPF_K)
            at += holds(step, value) ? step->jt : step->jf;
        else
            return step->code == (BPF_RET | BPF_K) ? step->k : SECCOMP_RET_ALLOW;
    }
    return SECCOMP_RET_ALLOW;
}

bool gh_sandbox_kills_on_readlink(void) {
    return GH_LOAD(kills_on_readlink);
}

void gh_make_preload_plain(char *list) {
    /* A folder of cmake/preload.cmake. musl's loader splits a list at the vertical tab, and finds nothing. */
    static const char folder[sizeof "$PLATFORM"] = "glibc\v///";
    for (char *place; (place = strstr(list, varying_end));)
        memcpy(place, folder, sizeof folder - 1);
}

char *const *gh_varying_preload(char *const environment[]) {
    static const char name[] = "LD_PRELOAD=";
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, sizeof name - 1) == 0 && strstr(*environment, varying_end))
            return environment;
    return NULL;
}

/* This serves the ways to start a program that exec.c does not see. */
static void spare_later_programs(const struct sock_fprog *filter) {
    static char own_copy[1024];
    /* An outer sandbox may feign the call's success, even for a probe without a filter. */
    if (!filter || !filter->filter || (int32_t)verdict_on(filter, &link_call) >= (int32_t)SECCOMP_RET_ERRNO)
        return;
    GH_STORE(kills_on_readlink, true);
    if (preload)
        gh_make_preload_plain(preload);
    /* Any other text may be read-only. */
    char **variable = (char **)gh_varying_preload(gh_libc_environment());
    if (variable && strlen(*variable) < sizeof own_copy) {
        gh_make_preload_plain(memcpy(own_copy, *variable, strlen(*variable) + 1));
        GH_PUBLISH(*variable, &own_copy[0]);
    }
}

/* Of a call of prctl or seccomp. The filter is the third argument of both. */
struct request {
    bool prepares, installs;
};

static struct request request_of(int number, long operation, long mode) {
    if (number == SYS_seccomp)
        return (struct request){(int)operation == SECCOMP_SET_MODE_STRICT ||
                                    (int)operation == SECCOMP_SET_MODE_FILTER,
                                (int)operation == SECCOMP_SET_MODE_FILTER};
    bool is_seccomp = number == SYS_prctl && (int)operation == PR_SET_SECCOMP;
    return (struct request){is_seccomp || (number == SYS_prctl && (int)operation == PR_SET_NO_NEW_PRIVS),
                            is_seccomp && mode == SECCOMP_MODE_FILTER};
}

GH_EXPORT __attribute__((weak)) int prctl(int option, ...) {
    long values[4];
    va_list arguments;
    va_start(arguments, option);
    for (size_t i = 0; i < GH_COUNT_OF(values); i++)
        values[i] = va_arg(arguments, long);
    va_end(arguments);
    struct request request = request_of(SYS_prctl, option, values[0]);
    if (request.prepares)
        gh_watchpoints_forbid();
    int (*function)(int, ...) = (int (*)(int, ...))gh_next_definition(GH_NEXT_PRCTL);
    int result = function ? function(option, values[0], values[1], values[2], values[3])
                          : (int)gh_as_libc_gives(
                                GH_SYSCALL(SYS_prctl, option, values[0], values[1], values[2], values[3]));
    if (request.installs && result == 0)
        spare_later_programs((const struct sock_fprog *)values[1]);
    return result;
}

GH_HIDDEN long gh_watch_syscall(long number, ...);
__attribute__((used)) long gh_watch_syscall(long number, ...) {
    long values[6];
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < GH_COUNT_OF(values); i++)
        values[i] = va_arg(arguments, long);
    va_end(arguments);
    struct request request = request_of((int)number, values[0], values[1]);
    if (request.prepares)
        gh_watchpoints_forbid();
    long (*function)(long, ...) = (long (*)(long, ...))gh_next_definition(GH_NEXT_SYSCALL);
    long result = function
                      ? function(number, values[0], values[1], values[2], values[3], values[4], values[5])
                      : gh_as_libc_gives(gh_syscall6(number, values[0], values[1], values[2], values[3],
                                                     values[4], values[5]));
    if (request.installs && result >= 0)
        spare_later_programs((const struct sock_fprog *)values[2]);
    return result;
}

/* libseccomp installs its filters through syscall. Any other call goes on with the stack untouched, which C
 * cannot promise: a clone may return on a new one. */
#define TEXT_OF(number) #number
#define NUMBER(name) TEXT_OF(name)
// clang-format off
__asm__(".pushsection .text; .balign 16; .weak syscall; .type syscall, %function; syscall: .cfi_startproc;"
#ifdef __x86_64__
        "endbr64; mov gh_next_syscall(%rip), %r11; test %r11, %r11; jz 1f;"
        "cmp $" NUMBER(SYS_seccomp) ", %edi; je 1f; cmp $" NUMBER(SYS_prctl) ", %edi; je 1f;"
        "jmp *%r11; 1: jmp gh_watch_syscall;"
#else
        "hint #34; adrp x16, gh_next_syscall; ldr x16, [x16, :lo12:gh_next_syscall]; cbz x16, 1f;"
        "cmp w0, " NUMBER(SYS_seccomp) "; b.eq 1f; cmp w0, " NUMBER(SYS_prctl) "; b.eq 1f;"
        "br x16; 1: b gh_watch_syscall;"
#endif
        ".cfi_endproc; .size syscall, . - syscall; .popsection");
// clang-format on
