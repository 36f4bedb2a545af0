/* For executables only. A library's constructor runs before the program's, and may call the program's
 * instrumented code, such as its operator new. */
#include "library.h"

__attribute__((section(".preinit_array"),
               used)) static void (*const early_entry)(void) = __glassheap_map_shadow;
