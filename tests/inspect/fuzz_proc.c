/* Replaces files of /proc and of the control group. The input is sections that start with "%": a letter that
 * names the file, then its text. */
#include "fake_process.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"smaps",
                                        "stat",
                                        "status",
                                        "comm",
                                        "cmdline",
                                        "mountinfo",
                                        "cgroup",
                                        "/proc/thread-self/mountinfo",
                                        "/c/g/memory.max",
                                        "/c/g/memory.current",
                                        "/c/g/memory.events",
                                        "/c/memory.limit_in_bytes"};
    fake_reset();
    const uint8_t *end = data + size;
    while (end - data >= 2) {
        const uint8_t *text = data + 2;
        const uint8_t *next = memchr(text, '%', (size_t)(end - text));
        if (!next)
            next = end;
        fake_set_file(names[(uint8_t)(data[1] - 'a') % GH_COUNT_OF(names)], text, (size_t)(next - text));
        data = next;
    }
    fake_read_and_check();
    return 0;
}
