/* The pieces of the library's code that a scan runs in a stopped thread, and the frames that they pop. A
 * frame lies just below the red zone. Only x86-64 has them. */
#ifndef GH_INSPECT_SCAN_CODE_H
#define GH_INSPECT_SCAN_CODE_H

#include "base/compiler.h"

enum { GH_RED_ZONE_BYTES = 128 };

struct gh_scan_code {
    const char *copy;   /* makes a copy of the process */
    const char *resume; /* follows the instruction of a system call that is to be finished */
    const char *wait;   /* follows that of a getsockopt, and waits for what is left of a socket's timeout */
};

struct gh_copy_frame {
    uint64_t signal_mask, rax, rdi, rsi, rdx, r10, rcx, r11, flags, rip;
};

/* As the kernel's struct msghdr. */
struct gh_message {
    uint64_t name, name_bytes, parts, part_count, control, control_bytes, flags;
};

struct gh_resume_frame {
    uint64_t rdi, rsi, rdx, r10, r8, rbx, r12, rip;
    uint64_t number, next_rsi, next_rdx; /* of the call that follows */
    union {
        int64_t timeout[2]; /* seconds, and nanoseconds or a socket's microseconds */
        uint64_t part[2];   /* a struct iovec */
    };
    int32_t descriptor, events; /* a struct pollfd */
    uint64_t timeout_bytes;
    struct gh_message messages[2];
};

#if defined(__x86_64__)
extern GH_HIDDEN const char gh_copy_code[], gh_resume_code[], gh_wait_code[];
#define GH_SCAN_CODE {gh_copy_code, gh_resume_code, gh_wait_code}
#else
#define GH_SCAN_CODE {NULL, NULL, NULL}
#endif

#endif
