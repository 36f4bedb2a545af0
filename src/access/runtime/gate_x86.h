/* The check of a gate as x86-64 assembly, which both compilers put in the place of a hook's call.
 *
 * The branch and the rare path are inside the text, so a compiler sees one instruction: it keeps its blocks,
 * its leaf functions and its registers. The rare path lies after the section's code. It calls a function of
 * marks_x86.c, which changes only the flags and its argument.
 *
 * This is included in programs of any language standard, so it has only macros. */
#ifndef GH_ACCESS_RUNTIME_GATE_X86_H
#define GH_ACCESS_RUNTIME_GATE_X86_H

/* GH_SHADOW_GATES: the highest address that fits in a displacement. A program that is not PIE lies below it.
 */
#define GH_X86_GATES 0x7fff0000
#define GH_X86_QUOTED(number) #number
#define GH_X86_TEXT(number) GH_X86_QUOTED(number)

/* `line` is a register with the address, which is shifted. `low` has the address's low byte. */
#define GH_X86_CHECK_WIDE(line, low, limit, label) \
    "shr $6, " line "\n"                           \
    "cmp " GH_X86_TEXT(GH_X86_GATES) "+" limit "(," line ",4), " low "\n jae " label "_rare\n"

/* A byte needs only an open gate. A test against a register fuses with its branch, and one against a constant
 * does not. The few lines whose number has no bit in common with their gate always take the rare path. */
#define GH_X86_CHECK_BYTE(line, line32, label) \
    "shr $6, " line "\n"                       \
    "test " line32 ", " GH_X86_TEXT(GH_X86_GATES) "(," line ",4)\n jz " label "_rare\n"

#define GH_X86_RARELY(text, label) \
    label "_done:\n .subsection 1\n" label "_rare:\n" text "\n jmp " label "_done\n .previous\n"

/* For gcc: an assembler macro named `call`. `if_size` gives the text that catches the hooks of one size. */
// clang-format off
#define GH_X86_REPLACE_CALLS(if_size) \
    ".macro glassheap_define_call\n" \
    ".macro call target:vararg\n" \
    if_size(8) if_size(4) if_size(1) if_size(2) if_size(16) \
    ".purgem call\n call \\target\n glassheap_define_call\n" \
    ".endm\n" \
    ".endm\n" \
    "glassheap_define_call"
// clang-format on

/* What each of gcc's front ends needs to take a definition as that of its builtin. */
#ifdef __cplusplus
#define GH_X86_LINKAGE static
#else
#define GH_X86_LINKAGE __attribute__((visibility("hidden")))
#endif

#endif
