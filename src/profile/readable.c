#include "profile/readable.h"

#include "base/sys.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <time.h>

/* The smallest page there is. */
#define STEP_BYTES (4 * GH_KIB)
/* Further than this below its known part, a stack pointer is not on the thread's own stack. The kernel keeps
 * other mappings at least twice as far from the main thread's. */
#define REACH_BYTES (64 * GH_MIB)

_Thread_local struct gh_window gh_own_stack;

/* A futex wait that cannot sleep still reads its word. Every kernel has it, and every sandbox allows it. */
bool gh_is_readable(uintptr_t address) {
    static const struct timespec no_time;
    enum { UNLIKELY_VALUE = 0x5bd1e995 };
    long result =
        GH_SYSCALL(SYS_futex, gh_align_down(address, 4), FUTEX_WAIT_PRIVATE, UNLIKELY_VALUE, &no_time);
    return result == 0 || result == -EAGAIN || result == -ETIMEDOUT;
}

static struct gh_window page_of(uintptr_t address) {
    uintptr_t low = gh_align_down(address, STEP_BYTES);
    return (struct gh_window){low, low + STEP_BYTES};
}

bool gh_ask_about_object(uintptr_t address, size_t bytes) {
    if (address + bytes < address)
        return false;
    for (uintptr_t at = address; at - address < bytes; at = page_of(at).high) {
        if (gh_page_is_known(at) || gh_window_holds(gh_own_stack, at))
            continue;
        if (!gh_is_readable(at))
            return false;
        gh_know_page(at);
    }
    return true;
}

/* Above the main thread's frames is what exec put there. Above any other thread's is its static TLS. */
void gh_note_own_stack(void) {
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    uintptr_t main_top = getauxval(AT_RANDOM);
    struct gh_window top = page_of(main_top - here < REACH_BYTES ? main_top : (uintptr_t)&gh_own_stack);
    gh_own_stack.low = top.low;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    gh_own_stack.high = top.high;
}

/* A guard page ends the search, if the stack pointer is on another stack. */
GH_COLD static struct gh_window find_window(uintptr_t stack_pointer, bool is_current) {
    if (gh_own_stack.high == 0)
        gh_note_own_stack();
    uintptr_t low = gh_own_stack.low;
    while (stack_pointer < low && low - stack_pointer < REACH_BYTES && gh_is_readable(low - STEP_BYTES))
        low -= STEP_BYTES;
    gh_own_stack.low = low;
    if (gh_window_holds(gh_own_stack, stack_pointer))
        return gh_own_stack;
    return is_current ? page_of(stack_pointer) : (struct gh_window){0};
}

struct gh_window gh_window_at(uintptr_t stack_pointer, bool is_current) {
    if (GH_LIKELY(gh_window_holds(gh_own_stack, stack_pointer)))
        return gh_own_stack;
    return find_window(stack_pointer, is_current);
}

struct gh_window gh_window_with(struct gh_window window, uintptr_t address) {
    if (!gh_is_readable(address))
        return (struct gh_window){0};
    struct gh_window page = page_of(address);
    if (page.low == window.high)
        page.low = window.low;
    else if (page.high == window.low)
        page.high = window.high;
    return page;
}
