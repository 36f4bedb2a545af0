/* CLOCK_MONOTONIC, read without libc: another preload may wrap clock_gettime and allocate in it. */
#ifndef GH_BASE_CLOCK_H
#define GH_BASE_CLOCK_H

#include "base/compiler.h"

/* Never 0, which the books use for "never". */
uint64_t gh_now_ms(void);
uint64_t gh_now_ns(void);
/* Several times cheaper, and up to 10 ms behind. */
uint64_t gh_coarse_ms(void);

#endif
