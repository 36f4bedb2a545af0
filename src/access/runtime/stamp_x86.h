/* The hook of --misses as x86-64 assembly, for both compilers. stamps.h has the same in C, and gate_x86.h
 * says how such text is laid out.
 *
 * This is included in programs of any language standard, so it has only macros. */
#ifndef GH_ACCESS_RUNTIME_STAMP_X86_H
#define GH_ACCESS_RUNTIME_STAMP_X86_H

#define GH_X86_CLOCK 0x7ffe0000
#define GH_X86_STAMPS 0xa8000000000
#define GH_X86_STAMP_QUOTED(number) #number
#define GH_X86_STAMP_TEXT(number) GH_X86_STAMP_QUOTED(number)

/* `percent` begins a register's name. `turn` is any number that differs between neighbouring hooks. Only an
 * address that is not aligned can straddle, so the test for that lies out of the way. The rare path steps
 * over the red zone and pushes the address, and the function of stamps_x86.c drops both. */
// clang-format off
#define GH_X86_CHECK_STAMP(percent, bytes, address, low, scratch, scratch32, turn, label) \
    "mov __glassheap_countdowns@gottpoff(" percent "rip), " scratch "\n" \
    "subl $1, " percent "fs:((" turn ")&3)*4(" scratch ")\n js " label "_rare\n" \
    "movabs $" GH_X86_STAMP_TEXT(GH_X86_STAMPS) "*16, " scratch "\n" \
    "add " address ", " scratch "\n shr $6, " scratch "\n" \
    "mov (," scratch ",4), " scratch32 "\n" \
    "cmp " GH_X86_STAMP_TEXT(GH_X86_CLOCK) ", " scratch32 "\n jl " label "_rare\n" \
    ".if " bytes "-1\n test $" bytes "-1, " low "\n jnz " label "_odd\n .endif\n" \
    label "_done:\n .subsection 1\n" \
    ".if " bytes "-1\n" label "_odd:\n" \
    "lea " bytes "-1(" address "), " scratch "\n xor " address ", " scratch "\n" \
    "test $64, " scratch32 "\n jz " label "_done\n .endif\n" \
    label "_rare:\n" \
    "lea -128(" percent "rsp), " percent "rsp\n push " address "\n call __glassheap_stamp" bytes "\n" \
    "jmp " label "_done\n .previous\n"
// clang-format on

#endif
