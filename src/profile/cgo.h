/* The way from C back into the Go code that called it.
 *
 * Go's runtime.asmcgocall moves from the goroutine's stack to the thread's, and leaves two words there: the
 * goroutine, and the depth of its stack. It is known by the instructions that read them back, so a stripped
 * program will do. Go's own frames have frame records. Every read is checked. No state. */
#ifndef GH_PROFILE_CGO_H
#define GH_PROFILE_CGO_H

#include "profile/eh_frame.h"
#include "profile/machine.h"

/* GH_RULE_CGO if the code at this return address is that, and otherwise GH_RULE_NONE. */
union gh_rule gh_cgo_rule(uintptr_t pc);
/* The registers of the Go caller. Their `pc` is 0 if there is none. */
struct gh_registers gh_cgo_caller(uintptr_t sp, uintptr_t fp, union gh_rule rule);

#endif
