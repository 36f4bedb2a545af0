/* Shortcuts past the unwinder and the depot, for a stack that is sampled again and again.
 *
 * A walk depends only on its first registers, on the stack words that it uses and on the modules. A shortcut
 * lists those with the stack's id, so checking them all gives exactly what the walk would. It covers only a
 * thread's own stack. Threads share the table without a lock: each entry has a version, odd while it changes.
 */
#ifndef GH_PROFILE_SHORTCUTS_H
#define GH_PROFILE_SHORTCUTS_H

#include "profile/machine.h"

/* The id of the present stack, or 0 if no shortcut fits. */
uint32_t gh_shortcut_take(const struct gh_registers *registers, uintptr_t caller);
/* Reports that a walk from these registers has just given `id`. Enough of these in a row make a shortcut. */
void gh_shortcut_offer(const struct gh_registers *registers, uintptr_t caller, uint32_t id);

#endif
