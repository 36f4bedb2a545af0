/* Starts the library before any other code of this module runs, and answers the calls that the compiler, or a
 * program that believes itself built with a sanitizer, makes besides the hooks. */
#include "touch.h"

#ifdef GH_COUNTS_FIELDS
enum { COUNTS_FIELDS = 1 };
#else
enum { COUNTS_FIELDS = 0 };
#endif

int gh_module_has_shadow;

static void start_module(void) {
    __glassheap_start_module(GH_HOOKS_VERSION, COUNTS_FIELDS, &gh_module_has_shadow);
#ifdef GH_COUNTS_MISSES
    __glassheap_start_misses(&gh_module_has_shadow);
#endif
    gh_module_has_shadow = 1;
}

/* A priority that the constructor attribute keeps from programs. */
__attribute__((section(".init_array.00001"), used)) static void (*const start_entry)(void) = start_module;

#ifdef GH_COUNTS_MISSES
static void end_module(void) {
    if (gh_module_has_shadow)
        __glassheap_end_misses(&gh_module_has_shadow);
}

__attribute__((section(".fini_array.00001"), used)) static void (*const end_entry)(void) = end_module;
#endif

/* Each gives 0: nothing is poisoned, there is no fake stack and nothing has leaked. */
#define UNUSED_CALL(name)                                         \
    __attribute__((visibility("hidden"), weak)) long name(void) { \
        return 0;                                                 \
    }

UNUSED_CALL(__asan_init)
UNUSED_CALL(__asan_before_dynamic_init)
UNUSED_CALL(__asan_after_dynamic_init)
UNUSED_CALL(__asan_poison_memory_region)
UNUSED_CALL(__asan_unpoison_memory_region)
UNUSED_CALL(__asan_address_is_poisoned)
UNUSED_CALL(__asan_region_is_poisoned)
UNUSED_CALL(__asan_get_current_fake_stack)
UNUSED_CALL(__asan_addr_is_in_fake_stack)
UNUSED_CALL(__asan_set_error_report_callback)
UNUSED_CALL(__asan_set_death_callback)
UNUSED_CALL(__lsan_disable)
UNUSED_CALL(__lsan_enable)
UNUSED_CALL(__lsan_ignore_object)
UNUSED_CALL(__lsan_register_root_region)
UNUSED_CALL(__lsan_unregister_root_region)
UNUSED_CALL(__lsan_do_leak_check)
UNUSED_CALL(__lsan_do_recoverable_leak_check)
UNUSED_CALL(__sanitizer_annotate_contiguous_container)
UNUSED_CALL(__sanitizer_annotate_double_ended_contiguous_container)
UNUSED_CALL(__sanitizer_set_death_callback)
UNUSED_CALL(__sanitizer_print_stack_trace)
UNUSED_CALL(__sanitizer_start_switch_fiber)
UNUSED_CALL(__sanitizer_finish_switch_fiber)
UNUSED_CALL(__tsan_init)
