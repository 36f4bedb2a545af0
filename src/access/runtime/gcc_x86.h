/* Inlines the hooks under gcc. `glassheap cc` puts this before each source file.
 *
 * gcc adds the calls after it has inlined, so two steps stand in for that. The hooks are defined here, ahead
 * of their callers, from which -fipa-ra learns that a call changes only r11. Then an assembler macro named
 * `call` replaces each call with the check. Either step is correct without the other. */
#if !defined(GH_ACCESS_RUNTIME_GCC_X86_H) && !defined(__ASSEMBLER__)
#define GH_ACCESS_RUNTIME_GCC_X86_H
#pragma GCC system_header

#include "gate_x86.h"

// clang-format off
#define GH_X86_IF_HOOK(name, check) \
    ".ifc \"\\target\",\"" name "\"\n" check "\n .exitm\n .endif\n"
#define GH_X86_IF_SIZE(bytes) \
    GH_X86_IF_HOOK("__asan_load" #bytes "_noabort", "glassheap_check" #bytes) \
    GH_X86_IF_HOOK("__asan_store" #bytes "_noabort", "glassheap_check" #bytes)
#define GH_X86_MACRO(bytes, check) \
    ".macro glassheap_check" #bytes "\n mov %rdi, %r11\n" check \
    GH_X86_RARELY("push %rdi\n call __glassheap_mark" #bytes "\n pop %rdi", ".Lglassheap\\@") ".endm\n"
#define GH_X86_WIDE_MACRO(bytes, limit) \
    GH_X86_MACRO(bytes, GH_X86_CHECK_WIDE("%r11", "%dil", #limit, ".Lglassheap\\@"))

__asm__(GH_X86_MACRO(1, GH_X86_CHECK_BYTE("%r11", "%r11d", ".Lglassheap\\@"))
        GH_X86_WIDE_MACRO(2, 0) GH_X86_WIDE_MACRO(4, 1) GH_X86_WIDE_MACRO(8, 2) GH_X86_WIDE_MACRO(16, 3)
        GH_X86_REPLACE_CALLS(GH_X86_IF_SIZE));
// clang-format on

#define GH_X86_HOOK(name, bytes)                                                                            \
    GH_X86_LINKAGE __attribute__((used, no_reorder, no_sanitize_address, no_instrument_function,            \
                                  no_profile_instrument_function)) void __builtin_##name(void *__address) { \
        __asm__ __volatile__(".local " #name "\n glassheap_check" #bytes : : "D"(__address) : "r11", "cc"); \
    }
#define GH_X86_HOOKS(bytes) \
    GH_X86_HOOK(__asan_load##bytes##_noabort, bytes) GH_X86_HOOK(__asan_store##bytes##_noabort, bytes)

GH_X86_HOOKS(1)
GH_X86_HOOKS(2)
GH_X86_HOOKS(4)
GH_X86_HOOKS(8)
GH_X86_HOOKS(16)

#endif
