#include "cli/launch/descriptors.h"

#include "cli/common/files.h"
#include "cli/common/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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
        if (entry->d_name[0] != '.' && descriptor != STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0)
            *GH_APPEND(list->items, list->count, list->capacity) = descriptor;
    }
    closedir(folder);
}

static bool has_locked(int descriptor) {
    char *text = gh_read_file(NULL, "/proc/self/fdinfo/%d", descriptor);
    bool has_lock = text != NULL && strstr(text, ": POSIX") != NULL;
    free(text);
    return has_lock;
}

static bool is_same_file(int one, int other) {
    struct stat a, b;
    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

void gh_let_go_of_descriptors(const struct gh_descriptors *list) {
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0)
        return;
    struct gh_descriptors locked = {0};
    for (size_t i = 0; i < list->count; i++)
        if (has_locked(list->items[i]))
            *GH_APPEND(locked.items, locked.count, locked.capacity) = list->items[i];
    for (size_t i = 0; i < list->count; i++) {
        bool stays = false;
        for (size_t j = 0; j < locked.count && !stays; j++)
            stays = is_same_file(list->items[i], locked.items[j]);
        if (!stays)
            dup3(nothing, list->items[i], O_CLOEXEC);
    }
    free(locked.items);
    close(nothing);
}
