/* What the kernel charges for a heap, which can be far more than its RSS: a huge page of which a part was
 * released stays charged in full until it is split. CHARGE names the cgroup's memory.current. */
#include "support.h"

#include <fcntl.h>

static size_t charged_bytes(void) {
    char text[32] = "";
    const char *path = getenv("CHARGE");
    CHECK(path);
    int file = open(path, O_RDONLY);
    CHECK(file >= 0 && read(file, text, sizeof text - 1) > 0);
    close(file);
    return strtoul(text, NULL, 10);
}

/* One block in each MiB survives. With TRIM the program calls malloc_trim; without, it goes on with light use
 * for 15 s. */
SCENARIO(charge_of_a_thinned_heap) {
    size_t count = 300 * MIB / size, keep_one_in = MIB / size;
    char **blocks = pointer_array(count);
    size_t resident_before = rss_bytes(), charged_before = charged_bytes();
    fill_blocks(blocks, count, size);
    print_figure("full_charge", growth(charged_before, charged_bytes()));
    for (size_t i = 0; i < count; i++)
        if (i % keep_one_in != 0)
            free(blocks[i]);
    if (is_asked("TRIM"))
        malloc_trim(0);
    for (int tick = 0; tick < 1500 && !is_asked("TRIM"); tick++) {
        for (int pair = 0; pair < 5; pair++)
            free(filled(100, 1));
        usleep(10000);
    }
    print_figure("resident", growth(resident_before, rss_bytes()));
    print_figure("charge", growth(charged_before, charged_bytes()));
}
