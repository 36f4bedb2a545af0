/* The shadow and the sampling of the working set. access/layout.h has the design.
 *
 * Nothing here runs or maps anything until an instrumented module starts it. */
#ifndef GH_ACCESS_ACCESS_H
#define GH_ACCESS_ACCESS_H

#include "access/layout.h"

/* Gives 0, or the kernel's error code. Later calls do nothing. It reads no options. */
int gh_shadow_map(void);
/* Once, after the shadow is mapped and the options are loaded. */
void gh_working_set_start(void);
/* Ends a period of the first series, and of each that ends with it. One thread at a time. */
void gh_working_set_sample(void);
/* In a forked child: forgets every touch and sample. */
void gh_working_set_reset(void);

#endif
