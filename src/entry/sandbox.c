/* Stands in front of prctl and syscall, to learn of a seccomp filter and to stay within it. */
#include "entry/sandbox.h"

#include "base/sys.h"
#include "entry/next_definition.h"
#include "entry/watchpoints.h"

#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>

static bool has_filter;

GH_HIDDEN __attribute__((used)) uintptr_t gh_next_syscall; /* 0 before the constructor */

__attribute__((constructor(102))) static void prepare(void) {
    GH_STORE(gh_next_syscall, gh_next_definition(GH_NEXT_SYSCALL));
}

bool gh_sandbox_has_filter(void) {
    return GH_LOAD(has_filter);
}

/* Before a call of prctl or seccomp. One without a filter only asks what the kernel can do. */
static void note_request(int number, const long values[]) {
    bool is_seccomp = number == SYS_prctl
                          ? (int)values[0] == PR_SET_SECCOMP
                          : number == SYS_seccomp && ((int)values[0] == SECCOMP_SET_MODE_STRICT ||
                                                      (int)values[0] == SECCOMP_SET_MODE_FILTER);
    if (is_seccomp && values[2] != 0)
        GH_STORE(has_filter, true);
    if (is_seccomp || (number == SYS_prctl && (int)values[0] == PR_SET_NO_NEW_PRIVS))
        gh_watchpoints_forbid();
}

GH_EXPORT __attribute__((weak)) int prctl(int option, ...) {
    long values[5] = {option};
    va_list arguments;
    va_start(arguments, option);
    for (size_t i = 1; i < GH_COUNT_OF(values); i++)
        values[i] = va_arg(arguments, long);
    va_end(arguments);
    note_request(SYS_prctl, values);
    int (*function)(int, ...) = (int (*)(int, ...))gh_next_definition(GH_NEXT_PRCTL);
    return function ? function(option, values[1], values[2], values[3], values[4])
                    : (int)gh_as_libc_gives(
                          GH_SYSCALL(SYS_prctl, option, values[1], values[2], values[3], values[4]));
}

GH_HIDDEN long gh_watch_syscall(long number, ...);
__attribute__((used)) long gh_watch_syscall(long number, ...) {
    long values[6];
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < GH_COUNT_OF(values); i++)
        values[i] = va_arg(arguments, long);
    va_end(arguments);
    note_request((int)number, values);
    long (*function)(long, ...) = (long (*)(long, ...))gh_next_definition(GH_NEXT_SYSCALL);
    return function ? function(number, values[0], values[1], values[2], values[3], values[4], values[5])
                    : gh_as_libc_gives(gh_syscall6(number, values[0], values[1], values[2], values[3],
                                                   values[4], values[5]));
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
