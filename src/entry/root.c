/* The root of the books, and the note that leads a reader to it. */
#include "inspect/root.h"

#include "base/clock.h"
#include "base/sys.h"
#include "entry/misuse.h"
#include "entry/recorder.h"
#include "entry/start.h"
#include "heap/pages/pages.h"
#include "inspect/buffer.h"
#include "profile/high.h"
#include "profile/mappings.h"
#include "profile/profile.h"

#include <pthread.h>

__attribute__((used)) struct gh_root gh_root = {
    .magic = GH_ROOT_MAGIC,
    .layout = GH_LAYOUT_STAMP,
    .version = GH_VERSION,
    .heap = &gh_heap_books,
    .profile = &gh_profile_books,
    .mappings = &gh_mapping_state.books,
    .scan_code = GH_SCAN_CODE,
    .misuse = &gh_misuse_record,
    .buffer_count = &gh_buffer_count,
};

#define TEXT_OF(value) #value
#define TEXT(value) TEXT_OF(value)

/* The linker works the distance out, so the note needs no relocation and is right as soon as it is mapped. */
// clang-format off
__asm__(".pushsection .note.glassheap, \"a\", %note\n"
        ".balign 4\n"
        ".long 2f - 1f, 8, " TEXT(GH_NOTE_TYPE) "\n"
        "1: .asciz \"" GH_NOTE_NAME "\"\n"
        "2: .balign 4\n"
        ".quad gh_root - .\n"
        ".popsection");
// clang-format on

void gh_root_add_helper_thread(uint32_t thread) {
    for (size_t i = 0; i < GH_HELPER_THREADS; i++) {
        uint32_t empty = 0;
        if (__atomic_compare_exchange_n(&gh_root.helper_threads[i], &empty, thread, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return;
    }
}

/* Another fork handler may have started a new helper already, so each entry is asked after with signal 0. */
static void forget_parents_helpers(void) {
    for (size_t i = 0; i < GH_HELPER_THREADS; i++) {
        uint32_t thread = GH_LOAD(gh_root.helper_threads[i]);
        if (thread != 0 && GH_SYSCALL(SYS_tgkill, GH_SYSCALL(SYS_getpid), thread, 0) != 0)
            GH_STORE(gh_root.helper_threads[i], 0);
    }
}

/* In this order, so that the recorder notes what the child does inherit. */
static void before_fork(void) {
    gh_pages_before_fork();
    gh_recorder_before_fork();
    gh_high_before_fork();
}

static void restart_in_child(void) {
    gh_pages_restart_in_child();
    forget_parents_helpers();
    gh_misuse_restart_in_child();
    gh_profile_restart_in_child();
    gh_mappings_restart_in_child();
}

__attribute__((constructor)) static void start_root(void) {
    gh_start();
    GH_STORE(gh_root.loaded_ns, gh_now_ns());
    pthread_atfork(before_fork, NULL, restart_in_child);
}
