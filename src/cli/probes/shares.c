#include "cli/probes/shares.h"

#include "base/print.h"
#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/common/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ATTEMPTS = 3, MOST_DESCRIPTORS = 256 };

static uint64_t bytes_after(const char *text, const char *label) {
    const char *line = strstr(text, label);
    return line != NULL ? strtoull(line + strlen(label), NULL, 10) * GH_KIB : 0;
}

int gh_glance_open(pid_t pid) {
    char path[32];
    gh_format(path, sizeof path, "/proc/%d/status", pid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static struct gh_glance parse_glance(const char *text) {
    return (struct gh_glance){.resident_bytes = bytes_after(text, "\nVmRSS:"),
                              .anonymous_bytes = bytes_after(text, "\nRssAnon:"),
                              .file_bytes = bytes_after(text, "\nRssFile:"),
                              .high_water_bytes = bytes_after(text, "\nVmHWM:")};
}

/* After pthread_exit in main, the first thread stays as a zombie whose files show no memory. Gives a thread
 * that does show it, or 0. */
static pid_t find_live_thread(pid_t pid, struct gh_glance *glance) {
    char path[32];
    gh_format(path, sizeof path, "/proc/%d/task", pid);
    DIR *folder = opendir(path);
    pid_t thread = 0;
    *glance = (struct gh_glance){0};
    if (folder == NULL)
        return 0;
    /* The kernel cuts the list short at a thread that ends just then. */
    enum { MOST_LISTS = 4 };
    bool has_others = true;
    for (int lists = 0; lists < MOST_LISTS && has_others && glance->resident_bytes == 0; lists++) {
        has_others = false;
        rewinddir(folder);
        for (struct dirent *entry; glance->resident_bytes == 0 && (entry = readdir(folder)) != NULL;) {
            thread = (pid_t)strtol(entry->d_name, NULL, 10);
            char *text = thread > 0 ? gh_read_file(NULL, "%s/%d/status", path, thread) : NULL;
            *glance = parse_glance(text != NULL ? text : "");
            has_others |= text != NULL && strstr(text, "\nThreads:\t1\n") == NULL;
            free(text);
        }
    }
    closedir(folder);
    return glance->resident_bytes != 0 ? thread : 0;
}

pid_t gh_live_thread(pid_t pid) {
    struct gh_glance glance;
    return find_live_thread(pid, &glance);
}

struct gh_glance gh_glance_at(pid_t pid, int file) {
    char text[16384];
    int opened = file >= 0 ? file : gh_glance_open(pid);
    if (!gh_reread_file(opened, text, sizeof text))
        text[0] = '\0';
    if (opened != file)
        close(opened);
    struct gh_glance glance = parse_glance(text);
    if (glance.resident_bytes == 0 && text[0] != '\0' && strstr(text, "\nThreads:\t1\n") == NULL)
        find_live_thread(pid, &glance);
    return glance;
}

/* 0 if it is the same, and negative if the kernel will not say. */
static long compare_memory(pid_t child, pid_t parent) {
    pid_t thread = gh_live_thread(parent);
    return thread != 0 ? syscall(SYS_kcmp, child, thread, KCMP_VM, 0, 0) : -1;
}

bool gh_borrows_memory(pid_t child, pid_t parent) {
    struct gh_process_status status;
    return gh_process_status(child, &status) && status.is_forked && compare_memory(child, parent) == 0;
}

bool gh_has_own_memory(pid_t child, pid_t parent) {
    return compare_memory(child, parent) > 0;
}

uint64_t gh_written_bytes(pid_t pid) {
    char *text = gh_read_file(NULL, "/proc/%d/smaps_rollup", pid);
    uint64_t bytes = text != NULL ? bytes_after(text, "\nPrivate_Dirty:") : 0;
    free(text);
    return bytes;
}

/* `is_read` stays false for one that is there but may not be read. One that has ended reads as empty. */
static void read_share(struct gh_share *share) {
    char *text = gh_read_file(NULL, "/proc/%d/smaps_rollup", share->pid);
    struct gh_glance glance;
    pid_t thread = text == NULL || text[0] == '\0' ? find_live_thread(share->pid, &glance) : 0;
    if (thread != 0) {
        free(text);
        text = gh_read_file(NULL, "/proc/%d/task/%d/smaps_rollup", share->pid, thread);
    }
    share->rss_bytes = text != NULL ? bytes_after(text, "\nRss:") : 0;
    share->pss_bytes = text != NULL ? bytes_after(text, "\nPss:") : 0;
    share->is_read = text != NULL || gh_glance_at(share->pid, -1).resident_bytes == 0;
    free(text);
}

/* Between vfork and exec, a child shows the very memory of its parent. Containers may forbid kcmp, and then
 * only equal figures tell. One that has called exec since it was read has a new, low high-water mark. */
static bool is_its_parents_memory(const struct gh_share *share, const struct gh_share *shares, size_t count) {
    const struct gh_share *parent = shares;
    while (parent < shares + count && parent->pid != share->parent)
        parent++;
    if (parent == shares + count || share->rss_bytes == 0)
        return false;
    if ((parent->rss_bytes == share->rss_bytes && parent->pss_bytes == share->pss_bytes) ||
        gh_borrows_memory(share->pid, share->parent))
        return true;
    uint64_t high_water_bytes = gh_glance_at(share->pid, -1).high_water_bytes;
    return high_water_bytes != 0 && high_water_bytes < share->rss_bytes / 2;
}

/* Of the pages that it shared when it was read, those that it can no longer have. */
static uint64_t handed_on_bytes(const struct gh_share *share) {
    bool has_let_go = gh_glance_at(share->pid, -1).resident_bytes < share->rss_bytes / 2;
    return has_let_go ? GH_MIN(share->pss_bytes, gh_minus_or_zero(share->rss_bytes, share->pss_bytes)) : 0;
}

static uint64_t left_to_others(const struct gh_share *share) {
    return gh_minus_or_zero(share->rss_bytes, share->pss_bytes);
}

static bool has_child_among(pid_t pid, const struct gh_share *shares, size_t count) {
    for (const struct gh_share *share = shares; share < shares + count; share++)
        if (share->parent == pid && share->rss_bytes != 0)
            return true;
    return false;
}

/* One that ends shows no memory from the start, and has its share of a page until its last thread has
 * unmapped it. Only the two sides of a fork are taken to share much. */
static bool is_any_unmapping(const struct gh_share *shares, size_t count) {
    struct gh_process_status status;
    for (const struct gh_share *share = shares; share < shares + count; share++)
        if (share->is_read && share->rss_bytes == 0 && gh_process_status(share->pid, &status) &&
            (status.state == 'R' || status.state == 'Z') && !gh_is_zombie(&status) &&
            (status.is_forked || has_child_among(share->pid, shares, count)))
            return true;
    return false;
}

/* What the sum may lack for a share that /proc does not show: that of a process that ends, or of a child that
 * a fork has not listed yet. The first process that shares much is the witness, and is read again. */
static uint64_t unlisted_bytes(const struct gh_share *shares, size_t count, uint64_t sum_bytes) {
    if (count < 2)
        return 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t before = left_to_others(&shares[i]);
        if (before <= sum_bytes / 25)
            continue;
        if (is_any_unmapping(shares, count))
            return before;
        struct gh_share again = {.pid = shares[i].pid};
        read_share(&again);
        uint64_t after = again.rss_bytes != 0 ? left_to_others(&again) : before;
        return (GH_MAX(before, after) - GH_MIN(before, after)) * GH_MAX(count - 1 - i, (size_t)1);
    }
    return 0;
}

struct gh_service_tick gh_sum_shares(struct gh_share *shares, size_t count) {
    struct gh_service_tick sum = {0};
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        sum = (struct gh_service_tick){.cgroup = GH_NO_CGROUP};
        for (size_t i = 0; i < count; i++)
            if (attempt > 0 || !shares[i].is_read)
                read_share(&shares[i]);
        uint64_t doubtful_bytes = 0;
        for (const struct gh_share *share = shares; share < shares + count; share++) {
            sum.processes += !share->is_read || share->rss_bytes != 0;
            sum.unread_processes += !share->is_read;
            if (is_its_parents_memory(share, shares, count))
                continue;
            sum.rss_bytes += share->rss_bytes;
            sum.pss_bytes += share->pss_bytes;
            doubtful_bytes += handed_on_bytes(share);
        }
        if (sum.unread_processes == sum.processes && sum.processes != 0)
            break;
        if (doubtful_bytes + unlisted_bytes(shares, count, sum.pss_bytes) <= sum.pss_bytes / 50)
            return sum;
    }
    sum.pss_bytes = sum.rss_bytes = GH_UNMEASURED;
    return sum;
}

uint64_t gh_first_socket(pid_t pid) {
    char path[32];
    gh_format(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    if (folder == NULL)
        return 0;
    uint64_t inode = 0;
    struct dirent *entry = readdir(folder);
    for (int seen = 0; entry != NULL && inode == 0 && seen < MOST_DESCRIPTORS;
         seen++, entry = readdir(folder)) {
        /* The link's text, since stat could hang on a file of a server that is down. */
        static const char start[] = "socket:[";
        char link[320], target[32] = "";
        gh_format(link, sizeof link, "%s/%s", path, entry->d_name);
        if (strtol(entry->d_name, NULL, 10) > STDERR_FILENO &&
            readlink(link, target, sizeof target - 1) > 0 && strncmp(target, start, strlen(start)) == 0)
            inode = strtoull(target + strlen(start), NULL, 10);
    }
    closedir(folder);
    return inode;
}
