/* Preloaded into the command, it stands for a kernel with soft-dirty bits: every entry of pagemap has the
 * bit, and clearing them ends the process. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_file(int descriptor, const char *name) {
    char path[32], target[128] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return readlink(path, target, sizeof target - 1) > 0 && strstr(target, name);
}

ssize_t pread(int descriptor, void *buffer, size_t bytes, off_t offset) {
    ssize_t result = syscall(SYS_pread64, descriptor, buffer, bytes, offset);
    for (ssize_t i = 0; i < result / 8 && is_file(descriptor, "/pagemap"); i++)
        ((uint64_t *)buffer)[i] |= UINT64_C(1) << 55;
    return result;
}

ssize_t write(int descriptor, const void *buffer, size_t bytes) {
    if (bytes > 0 && *(const char *)buffer == '4' && is_file(descriptor, "/clear_refs"))
        abort();
    return syscall(SYS_write, descriptor, buffer, bytes);
}
