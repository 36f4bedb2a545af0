/* The handler for the faults of guarded blocks, and the functions that hide it from the program.
 *
 * The kernel always has the program's own action for SIGSEGV, with its flags and mask, except that the
 * handler is one of our *doors*. Each door stands for one handler of the program's for good, so the kernel's
 * action is the only state: nothing is locked, and a child of vfork changes nothing in its parent. A door
 * reports a fault that is ours, and then does what the program's action would have done. Without guarding,
 * every call passes straight through.
 *
 * When every block is guarded, SIGBUS has doors too. The program never sees that of a hole: the page gets a
 * marker, and the instruction faults again. */
#include "base/options.h"
#include "base/sys.h"
#include "entry/misuse.h"
#include "entry/next_definition.h"
#include "entry/start.h"
#include "heap/pages/guarded.h"
#include "profile/modules.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>

#define WRAPPER GH_EXPORT __attribute__((weak))

typedef void action_function(int, siginfo_t *, void *);
typedef void (*handler_function)(int);
typedef int sigaction_function(int, const struct sigaction *, struct sigaction *);

/* A door's word: the program's handler, and above it the flags that we added or, for SA_RESETHAND, that it
 * has. */
enum { DOORS = 32 };
#define IS_TAKEN (UINT64_C(1) << 63)
#define ADDS_SIGINFO (UINT64_C(1) << 62)
#define ADDS_ONSTACK (UINT64_C(1) << 61)
#define RESETS (UINT64_C(1) << 60)
#define NEVER_SET (UINT64_C(1) << 59) /* the action is still the one that exec left */
#define HANDLER_MASK (NEVER_SET - 1)

static uint64_t words[DOORS];
static bool is_installed;

static void enter(size_t door, int number, siginfo_t *info, void *context);

// clang-format off
#define EACH_DOOR(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) \
    X(16) X(17) X(18) X(19) X(20) X(21) X(22) X(23) X(24) X(25) X(26) X(27) X(28) X(29) X(30) X(31)
// clang-format on
#define DEFINE_DOOR(n)                                                 \
    static void door_##n(int number, siginfo_t *info, void *context) { \
        enter(n, number, info, context);                               \
    }
#define LIST_DOOR(n) door_##n,
EACH_DOOR(DEFINE_DOOR)
static action_function *const doors[DOORS] = {EACH_DOOR(LIST_DOOR)};

/* ---- Actions ---- */

/* What a static program has. musl's shared library hides it, and its archive links it in for posix_spawn. */
#ifndef __GLIBC__
#pragma weak __sigaction
__attribute__((used)) static __typeof__(posix_spawn) *const brings_sigaction = posix_spawn;
#endif
extern sigaction_function __sigaction __attribute__((visibility("default")));

/* A static glibc has this whenever the program uses siginterrupt, whose choices only it knows. */
extern handler_function gh_bsd_signal(int, handler_function) __asm__("__bsd_signal")
    __attribute__((weak, visibility("default")));

#ifdef __x86_64__
/* Where a handler returns to. Unwinders know these two instructions, and look up the byte before them. */
GH_HIDDEN void gh_signal_return(void);
__asm__(".pushsection .text\n nop\n gh_signal_return: movq $15, %rax\n syscall\n .popsection");
#endif

/* For a call that comes before libc can be reached. */
GH_COLD static int raw_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    struct {
        handler_function handler;
        uint64_t flags;
        void (*restorer)(void);
        uint64_t mask;
    } wanted = {0}, was = {0};
    if (action) {
        wanted.handler = action->sa_handler;
        wanted.flags = (unsigned)action->sa_flags;
        __builtin_memcpy(&wanted.mask, &action->sa_mask, sizeof wanted.mask);
#ifdef __x86_64__
        enum { HAS_RESTORER = 0x04000000 };
        wanted.flags |= HAS_RESTORER;
        wanted.restorer = gh_signal_return;
#endif
    }
    long result = gh_as_libc_gives(
        GH_SYSCALL(SYS_rt_sigaction, number, action ? &wanted : NULL, &was, sizeof was.mask));
    if (result == 0 && old) {
        old->sa_handler = was.handler;
        old->sa_flags = (int)was.flags;
        old->sa_restorer = was.restorer;
        __builtin_memcpy(&old->sa_mask, &was.mask, sizeof was.mask);
    }
    return result == 0 ? 0 : -1;
}

static int next_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    sigaction_function *next = (sigaction_function *)gh_next_definition(GH_NEXT_SIGACTION);
    if (!next && gh_is_relocated())
        next = __sigaction;
    return next ? next(number, action, old) : raw_sigaction(number, action, old);
}

static uint64_t word_behind(uintptr_t handler) {
    for (size_t door = 0; door < DOORS; door++)
        if (handler == (uintptr_t)doors[door])
            return GH_ACQUIRE(words[door]);
    return 0;
}

/* An ignored signal must stay so across exec, and a program with more handlers than we have doors keeps them.
 */
static void put_door_in(struct sigaction *action, uint64_t marks) {
    if (action->sa_handler == SIG_IGN || word_behind((uintptr_t)action->sa_handler))
        return;
    bool is_default = action->sa_handler == SIG_DFL;
    uint64_t word = IS_TAKEN | marks | (uintptr_t)action->sa_handler |
                    (action->sa_flags & SA_SIGINFO ? 0 : ADDS_SIGINFO) |
                    (is_default && !(action->sa_flags & SA_ONSTACK) ? ADDS_ONSTACK : 0) |
                    (!is_default && ((unsigned)action->sa_flags & SA_RESETHAND) ? RESETS : 0);
    for (size_t door = 0; door < DOORS; door++) {
        uint64_t found = 0;
        if (__atomic_compare_exchange_n(&words[door], &found, word, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE) ||
            found == word) {
            action->sa_sigaction = doors[door];
            action->sa_flags |= SA_SIGINFO | (is_default ? SA_ONSTACK : 0);
            return;
        }
    }
}

static void take_door_out(struct sigaction *action, uint64_t word) {
    action->sa_handler = (handler_function)(uintptr_t)(word & HANDLER_MASK);
    action->sa_flags &= ~((word & ADDS_SIGINFO ? SA_SIGINFO : 0) | (word & ADDS_ONSTACK ? SA_ONSTACK : 0));
    if (word & NEVER_SET) {
        action->sa_flags = 0;
        action->sa_restorer = NULL;
    }
}

/* For an action that was set behind our back: by exec, by libc itself, or by the kernel for SA_RESETHAND. */
static void cover_action(int number, uint64_t reset_word) {
    struct sigaction action;
    if (next_sigaction(number, NULL, &action) != 0 || (reset_word && action.sa_handler != SIG_DFL))
        return;
    if (reset_word & ADDS_SIGINFO)
        action.sa_flags &= ~SA_SIGINFO;
    put_door_in(&action, action.sa_handler == SIG_DFL && action.sa_flags == 0 ? NEVER_SET : 0);
    if (word_behind((uintptr_t)action.sa_handler))
        next_sigaction(number, &action, NULL);
}

__attribute__((constructor(101))) static void install(void) {
    if (!gh_is_starting())
        gh_start();
    if (!gh_options.guard_bytes || !gh_options.guard_handler)
        return;
    GH_STORE(is_installed, true);
    cover_action(SIGSEGV, 0);
    if (gh_guards_all())
        cover_action(SIGBUS, 0);
}

/* ---- A signal ---- */

/* The JVM asks whether an address is readable by reading it, from its own or generated code, and its handler
 * recovers. */
static bool is_probe(uintptr_t code, uintptr_t handler) {
    struct gh_loaded_module module;
    if (!handler || !gh_module_at(handler, &module) || !strstr(module.path, "/libjvm.so"))
        return false;
    return code - module.start < module.end - module.start || !gh_module_at(code, &module);
}

static void report_if_ours(const siginfo_t *info, const ucontext_t *context, uintptr_t handler) {
    const mcontext_t *machine = &context->uc_mcontext;
#ifdef __x86_64__
    enum { WRITE_BIT = 2 };
    struct gh_registers at = {(uintptr_t)machine->gregs[REG_RIP] + 1, (uintptr_t)machine->gregs[REG_RSP],
                              (uintptr_t)machine->gregs[REG_RBP], 0};
    enum gh_misuse_access how = machine->gregs[REG_ERR] & WRITE_BIT ? GH_ACCESS_WRITE : GH_ACCESS_READ;
#else
    struct gh_registers at = {machine->pc + 1, machine->sp, machine->regs[29], machine->regs[30]};
    enum gh_misuse_access how = GH_ACCESS_TOUCH;
#endif
    struct gh_block block;
    if (gh_heap_explain_fault((uintptr_t)info->si_addr,
                              info->si_signo == SIGBUS || info->si_code == SEGV_MAPERR, &block) &&
        (how == GH_ACCESS_WRITE || !is_probe(at.pc - 1, handler)))
        gh_report_access(at, how, (uintptr_t)info->si_addr, &block);
}

static void die(int number, siginfo_t *info, ucontext_t *context) {
    /* The instruction faults again, and for a blocked fault the kernel takes the default action. A second try
     * at a file's page may succeed, and some of SIGBUS come from no instruction. */
    if (number == SIGSEGV && info->si_code > 0 && info->si_code != SI_KERNEL) {
        sigaddset(&context->uc_sigmask, SIGSEGV);
        return;
    }
    next_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (GH_SYSCALL(SYS_rt_tgsigqueueinfo, GH_SYSCALL(SYS_getpid), GH_SYSCALL(SYS_gettid), number, info) != 0)
        (void)raise(number);
}

/* The kernel has reset the action for a signal that the program does not get. */
static void reopen(size_t door) {
    struct sigaction action;
    if (next_sigaction(SIGBUS, NULL, &action) == 0 && action.sa_handler == SIG_DFL) {
        action.sa_sigaction = doors[door];
        next_sigaction(SIGBUS, &action, NULL);
    }
}

GH_NOINLINE static void enter(size_t door, int number, siginfo_t *info, void *context) {
    uint64_t word = GH_ACQUIRE(words[door]);
    int saved_errno = errno;
    bool may_be_hole = number == SIGBUS && info && context && info->si_code == BUS_ADRERR &&
                       gh_guarded_area_holds((uintptr_t)info->si_addr);
    if (may_be_hole && gh_guarded_mark_hole((uintptr_t)info->si_addr)) {
        if (word & RESETS)
            reopen(door);
        return;
    }
    if (word & RESETS)
        cover_action(number, word);
    if (may_be_hole || (number == SIGSEGV && info && context &&
                        (info->si_code == SEGV_MAPERR || info->si_code == SEGV_ACCERR)))
        report_if_ours(info, context, word & HANDLER_MASK);
    action_function *handler = (action_function *)(uintptr_t)(word & HANDLER_MASK);
    if (!handler && info && context)
        die(number, info, context);
    errno = saved_errno;
    /* The kernel too passes all three to any handler. */
    if (handler)
        handler(number, info, context);
}

/* ---- What the program calls ---- */

static bool is_covered(int number) {
    return (number == SIGSEGV || number == SIGBUS) && GH_LOAD(is_installed) &&
           (number == SIGSEGV || gh_guards_all());
}

/* A preload after us, such as the JVM's libjsig, may keep the action that a handler replaces, to chain to it.
 * It must find the default there, and no door that it would take for a handler. */
static void uncover_default(int number) {
    struct sigaction action;
    uint64_t word =
        next_sigaction(number, NULL, &action) == 0 ? word_behind((uintptr_t)action.sa_handler) : 0;
    if (word && !(word & HANDLER_MASK)) {
        take_door_out(&action, word);
        next_sigaction(number, &action, NULL);
    }
}

static int set_action(int number, const struct sigaction *action, struct sigaction *old) {
    if (!is_covered(number))
        return next_sigaction(number, action, old);
    struct sigaction covered;
    if (action) {
        covered = *action;
        put_door_in(&covered, 0);
        if (gh_next_is_a_preload(GH_NEXT_SIGACTION) && action->sa_handler != SIG_DFL)
            uncover_default(number);
    }
    int result = next_sigaction(number, action ? &covered : NULL, old);
    uint64_t word = result == 0 && old ? word_behind((uintptr_t)old->sa_handler) : 0;
    if (word)
        take_door_out(old, word);
    return result;
}

WRAPPER int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    return set_action(number, action, old);
}

/* The flags are those that the function sets, for a static program, which has no other definition. */
static handler_function set_handler(enum gh_next which, int number, handler_function handler,
                                    unsigned flags) {
    handler_function (*next)(int, handler_function) =
        (handler_function(*)(int, handler_function))gh_next_definition(which);
    if (!next && which == GH_NEXT_SIGNAL && gh_is_relocated())
        next = gh_bsd_signal;
    if (!next) {
        struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags}, old;
        if (handler == SIG_ERR)
            gh_as_libc_gives(-EINVAL);
        return handler != SIG_ERR && set_action(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
    }
    handler_function old = next(number, handler);
    if (!is_covered(number) || old == SIG_ERR)
        return old;
    cover_action(number, 0);
    uint64_t word = word_behind((uintptr_t)old);
    return word ? (handler_function)(uintptr_t)(word & HANDLER_MASK) : old;
}

WRAPPER handler_function signal(int number, handler_function handler) {
    return set_handler(GH_NEXT_SIGNAL, number, handler, SA_RESTART);
}

WRAPPER handler_function bsd_signal(int number, handler_function handler);
WRAPPER handler_function bsd_signal(int number, handler_function handler) {
    return set_handler(GH_NEXT_SIGNAL, number, handler, SA_RESTART);
}

#ifdef __GLIBC__
WRAPPER handler_function ssignal(int number, handler_function handler) {
    return set_handler(GH_NEXT_SIGNAL, number, handler, SA_RESTART);
}

/* What `signal` is in a program that is compiled as strict ISO C. */
WRAPPER handler_function __sysv_signal(int number, handler_function handler) {
    return set_handler(GH_NEXT_SYSV_SIGNAL, number, handler, SA_RESETHAND | SA_NODEFER);
}

WRAPPER handler_function sysv_signal(int number, handler_function handler) {
    return set_handler(GH_NEXT_SYSV_SIGNAL, number, handler, SA_RESETHAND | SA_NODEFER);
}
#endif

WRAPPER handler_function sigset(int number, handler_function handler) {
    if (gh_next_definition(GH_NEXT_SIGSET))
        return set_handler(GH_NEXT_SIGSET, number, handler, 0);
    uint64_t one = UINT64_C(1) << ((unsigned)number - 1) % 64, blocked = 0;
    struct sigaction action = {.sa_handler = handler}, old;
    if (set_action(number, handler == SIG_HOLD ? NULL : &action, &old) != 0 ||
        gh_as_libc_gives(GH_SYSCALL(SYS_rt_sigprocmask, handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &one,
                                    &blocked, sizeof one)) != 0)
        return SIG_ERR;
    return blocked & one ? SIG_HOLD : old.sa_handler;
}
