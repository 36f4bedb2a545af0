/* Stands in front of prctl, to learn of a seccomp filter and to stay within it. */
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

/* In the environment that the kernel gave, which can be written to; or NULL. */
static char *preload;

__attribute__((constructor(102))) static void find_preload(void) {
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

/* The kernel has checked the filter. One that computes more than a list of calls needs counts as allowing it.
 */
static uint32_t verdict_on(const struct sock_fprog *filter, const struct seccomp_data *call) {
    uint32_t value = 0;
    for (size_t at = 0; at < filter->len; at++) {
        const struct sock_filter *step = &filter->filter[at];
        if (step->code == (BPF_LD | BPF_W | BPF_ABS))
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

/* For `run`'s path with $PLATFORM in it, the loader of each later program calls readlink. Slashes in its
 * place lead to the library too. */
static void spare_later_programs(const struct sock_fprog *filter) {
    static const char variable[] = "$PLATFORM";
    char *place = preload ? strstr(preload, "$PLATFORM/libglassheap.so") : NULL;
    if (place && (int32_t)verdict_on(filter, &link_call) < (int32_t)SECCOMP_RET_ERRNO)
        memset(place, '/', sizeof variable - 1);
}

GH_EXPORT __attribute__((weak)) int prctl(int option, ...) {
    unsigned long values[4];
    va_list arguments;
    va_start(arguments, option);
    for (size_t i = 0; i < GH_COUNT_OF(values); i++)
        values[i] = va_arg(arguments, unsigned long);
    va_end(arguments);
    if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP)
        gh_watchpoints_forbid();
    int (*function)(int, ...) = (int (*)(int, ...))gh_next_definition(GH_NEXT_PRCTL);
    int result = function ? function(option, values[0], values[1], values[2], values[3])
                          : (int)gh_as_libc_gives(
                                GH_SYSCALL(SYS_prctl, option, values[0], values[1], values[2], values[3]));
    if (result == 0 && option == PR_SET_SECCOMP && values[0] == SECCOMP_MODE_FILTER)
        spare_later_programs((const struct sock_fprog *)values[1]);
    return result;
}
