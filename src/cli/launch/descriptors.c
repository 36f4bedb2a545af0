#include "cli/launch/descriptors.h"

#include "cli/common/files.h"
#include "cli/common/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

static bool has_locked(int descriptor) {
    char path[32];
    gh_format(path, sizeof path, "/proc/self/fdinfo/%d", descriptor);
    return gh_file_has_text(path, ": POSIX");
}

void gh_list_descriptors(struct gh_descriptors *list) {
    for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; standard++) {
        if (fcntl(standard, F_GETFD) < 0)
            open("/dev/null", O_RDWR | O_CLOEXEC);
    }
    DIR *folder = opendir("/proc/self/fd");
    if (folder == NULL)
        return;
    for (struct dirent *entry = readdir(folder); entry != NULL; entry = readdir(folder)) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] == '.' || fcntl(descriptor, F_GETFD) != 0)
            continue;
        list->has_fcntl_lock |= has_locked(descriptor);
        if (descriptor != STDERR_FILENO)
            *GH_APPEND(list->items, list->count, list->capacity) = descriptor;
    }
    closedir(folder);
}

void gh_let_go_of_descriptors(const struct gh_descriptors *list) {
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0)
        return;
    for (size_t i = 0; i < list->count; i++)
        dup3(nothing, list->items[i], O_CLOEXEC);
    close(nothing);
}
