/* Defines each function of cli/common/deferred.h as a jump through its pointer. Tests link the libraries
 * instead. */
#include "cli/common/deferred.h"

#ifdef __x86_64__
#define JUMP(pointer) "jmp *" #pointer "(%rip)"
#else
#define JUMP(pointer) "adrp x16, " #pointer "; ldr x16, [x16, :lo12:" #pointer "]; br x16"
#endif

#define FUNCTION(name)                                                                         \
    __asm__(".pushsection .text; .balign 4; .globl " #name "; .hidden " #name "; .type " #name \
            ", %function; " #name ": " JUMP(gh_deferred_##name) "; .popsection");
GH_DEFERRED_FUNCTIONS(FUNCTION)
