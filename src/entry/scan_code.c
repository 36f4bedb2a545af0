/* Code that `glassheap leaks` points a stopped thread at; the library never calls it. Each piece ends by
 * putting the thread back from a frame on its stack, so the program goes on whenever the command dies. The
 * frames are in inspect/scan_code.h. */
#include "inspect/scan_code.h"

#if defined(__x86_64__)
#include <sys/syscall.h>

#define TEXT_OF(value) #value
#define TEXT(value) TEXT_OF(value)
#define CALL(number) "mov $" TEXT(number) ", %eax\n syscall\n"
#define POP(name) "pop %" name "\n .cfi_adjust_cfa_offset -8\n"
#define SYMBOL(name) ".globl " name "\n .hidden " name "\n" name ":\n"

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

        /* The rest of a system call that a stop cut short. %rbx has the bytes that it had moved by then. */
        ".type gh_resumed_call, @function\n"
        "gh_resumed_call:\n"
        ".cfi_startproc\n .cfi_def_cfa %rsp, 200\n .cfi_offset %rip, -152\n .cfi_offset %rbx, -160\n"
        "nop\n syscall\n"
        SYMBOL("gh_resume_code")
        "test %rax, %rax\n jns 4f\n test %rbx, %rbx\n jz 5f\n xor %eax, %eax\n"
        "4: add %rbx, %rax\n"
        "5:\n" POP("rdi") POP("rsi") POP("rdx") POP("r10") POP("r8") POP("rbx") POP("rcx")
        ".cfi_register %rip, %rcx\n .cfi_same_value %rbx\n"
        "lea 144(%rsp), %rsp\n .cfi_def_cfa_offset 0\n"
        "jmp *%rcx\n"
        ".cfi_endproc\n"
        ".size gh_resumed_call, . - gh_resumed_call\n"
        ".popsection");
// clang-format on
#endif
