/* The two pieces of the library's code that a scan runs in a stopped thread, and the frames that they pop. A
 * frame lies just below the red zone. Only x86-64 has them. */
#ifndef GH_INSPECT_SCAN_CODE_H
#define GH_INSPECT_SCAN_CODE_H

#include "base/compiler.h"

enum { GH_RED_ZONE_BYTES = 128 };

struct gh_scan_code {
    const char *copy;   /* makes a copy of the process */
    const char *resume; /* follows the instruction of a system call that is to be finished */
};

struct gh_copy_frame {
    uint64_t signal_mask, rax, rdi, rsi, rdx, r10, rcx, r11, flags, rip;
};

struct gh_resume_frame {
    uint64_t rdi, rsi, rdx, r10, r8, rbx, rip;
    int64_t timeout[2]; /* seconds and nanoseconds */
};

#if defined(__x86_64__)
extern GH_HIDDEN const char gh_copy_code[], gh_resume_code[];
#define GH_SCAN_CODE {gh_copy_code, gh_resume_code}
#else
#define GH_SCAN_CODE {NULL, NULL}
#endif

#endif
