/* Code that `glassheap leaks` points a stopped thread at; the library never calls it. Each piece ends by
 * putting the thread back from a frame on its stack, so the program goes on whenever the command dies. The
 * frames are in inspect/scan_code.h. */
#include "inspect/scan_code.h"

#if defined(__x86_64__)
#include <stddef.h>
#include <sys/syscall.h>

#define TEXT_OF(value) #value
#define TEXT(value) TEXT_OF(value)
#define CALL(number) "mov $" TEXT(number) ", %eax\n syscall\n"
#define SYMBOL(name) ".globl " name "\n .hidden " name "\n" name ":\n"

_Static_assert(offsetof(struct gh_resume_frame, number) == 64 &&
                   offsetof(struct gh_resume_frame, timeout) == 88 &&
                   offsetof(struct gh_resume_frame, descriptor) == 104 &&
                   sizeof(struct gh_resume_frame) + GH_RED_ZONE_BYTES == 360,
               "the offsets below");

// clang-format off
__asm__(".pushsection .text\n"
        /* The registers hold a clone of a thread. That thread forks the copy, reaps it and ends, so that the
         * program has no child to wait for. Neither touches memory, and both have every signal blocked. */
        SYMBOL("gh_copy_code")
        "syscall\n"
        "test %rax, %rax\n jz 1f\n"
        "mov $2, %edi\n mov %rsp, %rsi\n xor %edx, %edx\n mov $8, %r10d\n" /* SIG_SETMASK */
        CALL(SYS_rt_sigprocmask)
        "pop %rax\n pop %rax\n pop %rdi\n pop %rsi\n pop %rdx\n pop %r10\n pop %rcx\n pop %r11\n popfq\n"
        "ret $128\n"
        "1: mov $0x400, %edi\n xor %esi, %esi\n" /* CLONE_FILES, and no signal at its end */
        CALL(SYS_clone)
        "test %rax, %rax\n js 3f\n jz 2f\n"
        "mov %rax, %rdi\n xor %esi, %esi\n mov $0x40000000, %edx\n xor %r10d, %r10d\n" /* __WALL */
        CALL(SYS_wait4)
        "jmp 3f\n"
        /* The copy lets go of the descriptors with close_range. It lasts only while its tracer holds it here. */
        "2: xor %edi, %edi\n mov $-1, %esi\n mov $2, %edx\n"
        CALL(436)
        "3: xor %edi, %edi\n"
        CALL(SYS_exit)

        ".type gh_resumed_call, @function\n"
        "gh_resumed_call:\n"
        ".cfi_startproc\n .cfi_def_cfa %rsp, 360\n"
        ".cfi_offset %rip, -304\n .cfi_offset %r12, -312\n .cfi_offset %rbx, -320\n"
        /* Polls a socket for its timeout less the %r12 milliseconds that have passed. Then the program's
         * call fails with EAGAIN, or is made again from its own instruction. */
        "nop\n syscall\n"
        SYMBOL("gh_wait_code")
        "cmp $-4, %rax\n je 5f\n" /* EINTR: a handler ran */
        "mov 96(%rsp), %rax\n add $999, %rax\n xor %edx, %edx\n mov $1000, %ecx\n div %rcx\n"
        "imul $1000, 88(%rsp), %rdx\n add %rax, %rdx\n jz 6f\n"
        "sub %r12, %rdx\n jns 7f\n xor %edx, %edx\n"
        "7: cmp $0x7fffffff, %rdx\n ja 6f\n"
        "lea 104(%rsp), %rdi\n mov $1, %esi\n"
        CALL(SYS_poll)
        "cmp $-4, %rax\n je 5f\n test %rax, %rax\n jnz 6f\n"
        "mov $-11, %rax\n jmp 5f\n"
        "6: mov 64(%rsp), %rax\n mov 56(%rsp), %rcx\n sub $2, %rcx\n jmp 9f\n"

        /* The rest of a system call that a stop cut short. %rbx has the bytes that it had moved by then. If
         * it now moves %r12 bytes, which finish one part of a vector, another call takes the other parts. */
        "8: syscall\n"
        SYMBOL("gh_resume_code")
        "test %rax, %rax\n jg 4f\n test %rbx, %rbx\n cmovnz %rbx, %rax\n jmp 5f\n"
        "4: add %rax, %rbx\n cmp %rax, %r12\n mov %rbx, %rax\n jne 5f\n"
        "xor %r12d, %r12d\n mov 64(%rsp), %rax\n mov 72(%rsp), %rsi\n mov 80(%rsp), %rdx\n jmp 8b\n"
        "5: mov 56(%rsp), %rcx\n"
        "9: mov (%rsp), %rdi\n mov 8(%rsp), %rsi\n mov 16(%rsp), %rdx\n mov 24(%rsp), %r10\n"
        "mov 32(%rsp), %r8\n mov 40(%rsp), %rbx\n mov 48(%rsp), %r12\n"
        ".cfi_register %rip, %rcx\n .cfi_same_value %rbx\n .cfi_same_value %r12\n"
        "lea 360(%rsp), %rsp\n .cfi_def_cfa_offset 0\n"
        "jmp *%rcx\n"
        ".cfi_endproc\n"
        ".size gh_resumed_call, . - gh_resumed_call\n"
        ".popsection");
// clang-format on
#endif
