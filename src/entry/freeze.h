/* Holding every lock of the library: around fork, and from malloc_disable to malloc_enable. The two nest, and
 * the thread that holds the locks can still allocate. From gh_freeze to gh_thaw it is in a turn
 * (base/lock.h). */
#ifndef GH_ENTRY_FREEZE_H
#define GH_ENTRY_FREEZE_H

void gh_freeze(void);
void gh_thaw(void);

#endif
