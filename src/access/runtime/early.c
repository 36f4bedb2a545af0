/* For executables only. A library's constructor runs before the program's, and may call the program's
 * instrumented code, such as its operator new. */
#include "stamps.h"

#ifdef GH_COUNTS_MISSES
#define MAP __glassheap_map_stamps
#else
#define MAP __glassheap_map_shadow
#endif

__attribute__((section(".preinit_array"), used)) static void (*const early_entry)(void) = MAP;
