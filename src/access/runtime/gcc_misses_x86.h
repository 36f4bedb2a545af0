/* Inlines the hooks of --misses under gcc, by the two steps that gcc_x86.h describes. */
#if !defined(GH_ACCESS_RUNTIME_GCC_MISSES_X86_H) && !defined(__ASSEMBLER__)
#define GH_ACCESS_RUNTIME_GCC_MISSES_X86_H
#pragma GCC system_header

#include "gate_x86.h"
#include "stamp_x86.h"

// clang-format off
#define GH_X86_IF_HOOK(name, bytes) \
    ".ifc \"\\target\",\"" name #bytes "\"\n glassheap_stamp " #bytes "\n .exitm\n .endif\n"
#define GH_X86_IF_SIZE(bytes) GH_X86_IF_HOOK("__tsan_read", bytes) GH_X86_IF_HOOK("__tsan_write", bytes)

__asm__(".set .Lglassheap_turn, 0\n"
        ".macro glassheap_stamp bytes\n"
        ".set .Lglassheap_turn, .Lglassheap_turn + 1\n"
        GH_X86_CHECK_STAMP("%", "\\bytes", "%rdi", "%dil", "%r11", "%r11d", ".Lglassheap_turn", ".Lglassheap\\@")
        ".endm\n"
        GH_X86_REPLACE_CALLS(GH_X86_IF_SIZE));
// clang-format on

#define GH_X86_HOOK(name, bytes)                                                                             \
    GH_X86_LINKAGE __attribute__((used, no_reorder, no_sanitize_thread, no_instrument_function,              \
                                  no_profile_instrument_function)) void __builtin_##name(void *__address) {  \
        __asm__ __volatile__(".local " #name "\n glassheap_stamp " #bytes : : "D"(__address) : "r11", "cc"); \
    }
#define GH_X86_HOOKS(bytes) GH_X86_HOOK(__tsan_read##bytes, bytes) GH_X86_HOOK(__tsan_write##bytes, bytes)

GH_X86_HOOKS(1)
GH_X86_HOOKS(2)
GH_X86_HOOKS(4)
GH_X86_HOOKS(8)
GH_X86_HOOKS(16)

#endif
