/* Calls each function of the header if it is there, and says whether it was. It never calls malloc itself, so
 * only the header can make the linker keep the library. It is C and C++. */
#include <glassheap.h>

#include <stdio.h>

int main(void) {
    struct glassheap_stats stats;
    int found = 0;
    if (glassheap_mark) {
        glassheap_mark("asked");
        found++;
    }
    if (glassheap_release) {
        glassheap_release();
        found++;
    }
    if (glassheap_get_stats && glassheap_get_stats(&stats, sizeof stats) == sizeof stats)
        found++;
    if (glassheap_report) {
        glassheap_report();
        found++;
    }
    printf("found %d\n", found);
    return 0;
}
