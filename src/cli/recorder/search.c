/* Finds the processes of the tree. */
#include "base/clock.h"
#include "cli/recorder/recorder_state.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <unistd.h>

enum { MAX_GENERATIONS = 1024, LONGEST_GAP_MS = 1000 };

struct gh_target *gh_target_find(const struct gh_recorder *recorder, pid_t pid) {
    struct gh_target *target = NULL;
    TAILQ_FOREACH(target, &recorder->targets, link) {
        if (target->pid == pid)
            break;
    }
    return target;
}

/* `run` is a subreaper, so orphans of its tree become its own children. */
static bool descends_from_tree(const struct gh_recorder *recorder, pid_t parent) {
    for (int generation = 0; generation < MAX_GENERATIONS && parent > 0; generation++) {
        if (parent == getpid())
            return recorder->starts_root;
        const struct gh_target *target = gh_target_find(recorder, parent);
        if (target != NULL && target->gone_ms == 0)
            return true;
        struct gh_process_status status;
        if (!gh_process_status(parent, &status) || status.is_hidden)
            return false;
        parent = status.parent;
    }
    return false;
}

/* Under `record`, a daemon leaves the tree when its parent ends. It still has the token that it inherited. */
static bool has_inherited_token(const struct gh_recorder *recorder, pid_t pid,
                                const struct gh_process_status *status) {
    const struct gh_target *target = NULL;
    TAILQ_FOREACH(target, &recorder->targets, link) {
        if (strcmp(target->status.name, status->name) == 0 &&
            gh_holds_lease(recorder, (struct gh_link_place){pid, pid, target->program.root_address}))
            return true;
    }
    return false;
}

struct gh_target *gh_target_adopt(struct gh_recorder *recorder, pid_t pid) {
    struct gh_process_status status;
    struct gh_target *target = gh_target_find(recorder, pid);
    if (pid == recorder->helper || pid == getpid() || !gh_process_status(pid, &status))
        return target;
    if (target != NULL &&
        (target->status.start_ticks == status.start_ticks || target->status.start_ticks == 0)) {
        gh_target_note_status(target, &status);
        return target;
    }
    /* Its pid has been used again. */
    if (target != NULL) {
        target->gone_ms = gh_now_ms();
        gh_target_remove(recorder, target, NULL);
    }
    if (status.is_hidden)
        return NULL;
    bool belongs = descends_from_tree(recorder, status.parent) ||
                   (!recorder->starts_root && has_inherited_token(recorder, pid, &status));
    return belongs ? gh_target_add(recorder, pid, &status) : NULL;
}

/* The last id that the kernel gave to a process or a thread; 0 if it does not say. */
static uint64_t newest_id(struct gh_recorder *recorder) {
    char text[32];
    return gh_reread_file(recorder->newest_id_file, text, sizeof text) ? strtoull(text, NULL, 10) : 0;
}

/* An id is given out a moment before /proc lists it, so it takes two searches to be sure of one. */
bool gh_search_may_find(struct gh_recorder *recorder) {
    enum { SEARCHES_PER_ID = 2 };
    uint64_t id = newest_id(recorder);
    if (id == 0 || id != recorder->newest_id)
        recorder->searches_left = SEARCHES_PER_ID;
    recorder->newest_id = id;
    if (recorder->searches_left == 0)
        return gh_now_ms() >= recorder->searched_ms + LONGEST_GAP_MS;
    recorder->searches_left--;
    return true;
}

static void list_all(struct gh_pid_list *list) {
    DIR *processes = opendir("/proc");
    if (processes == NULL)
        return;
    for (struct dirent *entry = readdir(processes); entry != NULL; entry = readdir(processes)) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            *GH_APPEND(list->items, list->count, list->capacity) = pid;
    }
    closedir(processes);
}

/* The machine's processes by rising id; some may have ended. A listing takes the longer the more there are,
 * so for a second after one it only asks about the ids that were given out since, or a moment before. Gives
 * the newest id if it made a listing, and otherwise 0. */
static uint64_t list_processes(struct gh_recorder *recorder, struct gh_pid_list *list) {
    enum { MOST_ASKED = 512, IDS_UNDER_WAY = 16 };
    uint64_t id = newest_id(recorder), listed_id = recorder->listed_id;
    if (listed_id == 0 || id < listed_id || id - listed_id > MOST_ASKED ||
        gh_now_ms() >= recorder->listed_ms + LONGEST_GAP_MS) {
        list_all(list);
        return id;
    }
    const struct gh_pid_list *known = &recorder->searched;
    size_t at = 0;
    for (pid_t pid = (pid_t)gh_minus_or_zero(listed_id, IDS_UNDER_WAY) + 1; pid <= (pid_t)id; pid++) {
        while (at < known->count && known->items[at] < pid)
            *GH_APPEND(list->items, list->count, list->capacity) = known->items[at++];
        bool is_known = at < known->count && known->items[at] == pid;
        /* Signal 0 is not sent, and this finds no thread but the first of its process. */
        if (!is_known && (tgkill(pid, pid, 0) == 0 || errno != ESRCH))
            *GH_APPEND(list->items, list->count, list->capacity) = pid;
    }
    while (at < known->count)
        *GH_APPEND(list->items, list->count, list->capacity) = known->items[at++];
    return 0;
}

void gh_note_strangers(struct gh_recorder *recorder) {
    struct gh_pid_list *list = &recorder->searched;
    list_all(list);
    pid_t root = recorder->root, newest = (pid_t)newest_id(recorder);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        pid_t pid = list->items[i];
        /* Ids go round. */
        if (root <= newest ? pid <= root || pid > newest : pid <= root && pid > newest)
            list->items[kept++] = pid;
    }
    list->count = kept;
    recorder->listed_id = root <= newest ? (uint64_t)root : 0;
    recorder->searched_ms = recorder->listed_ms = gh_now_ms();
}

/* `at` starts at 0, and the ids that are asked about rise. */
static bool was_searched(const struct gh_recorder *recorder, size_t *at, pid_t pid) {
    const struct gh_pid_list *before = &recorder->searched;
    while (*at < before->count && before->items[*at] < pid)
        ++*at;
    return *at < before->count && before->items[*at] == pid;
}

void gh_list_unmet(struct gh_recorder *recorder, struct gh_pid_list *list) {
    uint64_t id = newest_id(recorder);
    if (id != 0 && id == recorder->newest_id && recorder->searches_left == 0)
        return;
    struct gh_pid_list now = {0};
    list_processes(recorder, &now);
    for (size_t i = 0, at = 0; i < now.count; i++) {
        pid_t pid = now.items[i];
        struct gh_process_status status;
        if (pid != recorder->helper && !was_searched(recorder, &at, pid) &&
            gh_target_find(recorder, pid) == NULL && gh_process_status(pid, &status) && status.is_forked &&
            !status.is_hidden && descends_from_tree(recorder, status.parent))
            *GH_APPEND(list->items, list->count, list->capacity) = pid;
    }
    free(now.items);
}

/* Only new processes are looked at. The time for taking in the tree's own is not the search's: a rest for it
 * would hide the sibling that comes next. */
void gh_search_processes(struct gh_recorder *recorder) {
    uint64_t began_us = gh_thread_time_us(), adopting_us = 0;
    struct gh_pid_list now = {0};
    uint64_t listed_id = list_processes(recorder, &now);
    if (now.count == 0)
        return;
    for (size_t i = 0, at = 0; i < now.count; i++) {
        if (was_searched(recorder, &at, now.items[i]))
            continue;
        uint64_t found_us = gh_thread_time_us();
        if (gh_target_adopt(recorder, now.items[i]) != NULL)
            adopting_us += gh_thread_time_us() - found_us;
    }
    free(recorder->searched.items);
    recorder->searched = now;
    recorder->searched_ms = gh_now_ms();
    if (listed_id != 0) {
        recorder->listed_id = listed_id;
        recorder->listed_ms = recorder->searched_ms;
    }
    uint64_t cost_us = gh_thread_time_us() - began_us;
    /* It sets the rest before the next, of which there is no need unless that must list them all again. */
    recorder->search_us = recorder->listed_id != 0 ? 0 : cost_us - adopting_us;
    gh_pace_note_upkeep(&recorder->budget, cost_us);
}
