#include "cli/probes/still/epoll.h"

#include "cli/common/files.h"
#include "cli/common/memory.h"

#include <dirent.h>
#include <unistd.h>

enum { MANY_DESCRIPTORS = 2000 };

static int task_of(const struct gh_source *source) {
    return source->task ? source->task : source->pid;
}

void gh_epoll_find(struct gh_epoll_words *epoll, const struct gh_source *source) {
    char *path = xasprintf("/proc/%d/task/%d/fd", source->pid, task_of(source));
    DIR *folder = opendir(path);
    free(path);
    int descriptor = folder ? dirfd(folder) : -1;
    if (descriptor < 0)
        return;
    size_t count = epoll->instance_count = 0;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL; count++) {
        char target[32] = "";
        if (readlinkat(descriptor, entry->d_name, target, sizeof target - 1) > 0 &&
            strcmp(target, "anon_inode:[eventpoll]") == 0)
            *GH_APPEND(epoll->instances, epoll->instance_count, epoll->instance_capacity) =
                (int)strtol(entry->d_name, NULL, 10);
    }
    closedir(folder);
    epoll->has_many_descriptors = count > MANY_DESCRIPTORS;
}

void gh_epoll_read(struct gh_epoll_words *epoll, const struct gh_source *source) {
    if (!epoll->has_many_descriptors)
        gh_epoll_find(epoll, source);
    for (size_t i = 0; i < epoll->instance_count; i++) {
        char *text = gh_read_file(NULL, "/proc/%d/task/%d/fdinfo/%d", source->pid, task_of(source),
                                  epoll->instances[i]);
        for (char *at = text; at && (at = strstr(at, " data:")) != NULL;)
            *GH_APPEND(epoll->words, epoll->word_count, epoll->word_capacity) =
                strtoull(at + strlen(" data:"), &at, 16);
        free(text);
    }
}

void gh_epoll_free(struct gh_epoll_words *epoll) {
    free(epoll->words);
    free(epoll->instances);
}
