#include "cli/probes/cold/meter.h"

#include "base/clock.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "inspect/mappings.h"
#include "inspect/snapshot.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* A page that was just written has the bit, if the kernel keeps it. Unsure counts as yes. */
static bool kernel_keeps_soft_dirty_bits(void) {
    enum { SOFT_DIRTY_BIT = 55, PRESENT_BIT = 63 };
    volatile uint64_t written = 1;
    uint64_t entry = 0;
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (pagemap < 0)
        return true;
    off_t at = (off_t)((uintptr_t)&written / (uintptr_t)getpagesize() * sizeof entry);
    bool is_known = pread(pagemap, &entry, sizeof entry, at) == sizeof entry && entry >> PRESENT_BIT;
    close(pagemap);
    return !is_known || (entry >> SOFT_DIRTY_BIT & 1);
}

int gh_wss_open(struct gh_wss_meter *meter, pid_t pid) {
    char path[32];
    gh_format(path, sizeof path, "/proc/%d", pid);
    *meter = (struct gh_wss_meter){.is_exact = !kernel_keeps_soft_dirty_bits()};
    meter->process_folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (meter->process_folder >= 0)
        return 0;
    return errno == ENOENT ? ESRCH : errno;
}

void gh_wss_close(struct gh_wss_meter *meter) {
    close(meter->process_folder);
}

static int open_of_thread(const struct gh_wss_meter *meter, pid_t thread, const char *file, int flags) {
    char path[64];
    gh_format(path, sizeof path, "task/%d/%s", thread, file);
    return openat(meter->process_folder, path, flags | O_CLOEXEC);
}

/* A thread that is ending, and a kernel thread, has none. Its files then read as empty and ignore writes. */
static bool has_memory(const struct gh_wss_meter *meter, pid_t thread) {
    int statm = open_of_thread(meter, thread, "statm", O_RDONLY);
    if (statm < 0)
        return false;
    char first_digit = '0';
    bool found = read(statm, &first_digit, 1) == 1 && first_digit != '0';
    close(statm);
    return found;
}

/* Runs `step` on a thread that outlives it. The main thread need not be one: it may have called pthread_exit.
 */
static int through_live_thread(const struct gh_wss_meter *meter,
                               int (*step)(const struct gh_wss_meter *, pid_t, struct gh_wss_reading *),
                               struct gh_wss_reading *reading) {
    int folder = openat(meter->process_folder, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno == ENOENT ? ESRCH : errno;
    DIR *threads = fdopendir(folder);
    if (!threads) {
        close(folder);
        return ENOMEM;
    }
    int error = ESRCH;
    for (struct dirent *entry; error == ESRCH && (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread <= 0 || !has_memory(meter, thread))
            continue;
        error = step(meter, thread, reading);
        if (!has_memory(meter, thread))
            error = ESRCH;
    }
    closedir(threads);
    return error;
}

/* 1 clears the referenced bits, but the processor does not set a page's bit again while its translation is
 * cached. 4 flushes the TLB. It also clears the soft-dirty bits, without which a garbage collector frees live
 * objects, so it is only for a kernel that has none. */
static int clear_bits(const struct gh_wss_meter *meter, pid_t thread, struct gh_wss_reading *unused) {
    (void)unused;
    int file = open_of_thread(meter, thread, "clear_refs", O_WRONLY);
    if (file < 0)
        return errno;
    int error = write(file, "1", 1) == 1 && (!meter->is_exact || write(file, "4", 1) == 1) ? 0 : errno;
    close(file);
    return error;
}

int gh_wss_clear(struct gh_wss_meter *meter) {
    int error = through_live_thread(meter, clear_bits, NULL);
    meter->cleared_ms = gh_now_ms();
    return error;
}

/* "start-end permissions offset device inode name". False if a mapping repeats too often. */
static bool add_mapping(struct gh_wss_reading *reading, char *line, struct gh_repeats *repeats) {
    struct gh_wss_mapping mapping = {.start = strtoull(line, &line, 16)};
    mapping.end = strtoull(line + 1, &line, 16);
    while (reading->count > 0) {
        struct gh_wss_mapping *last = &reading->mappings[reading->count - 1];
        bool is_replaced = last->end > mapping.start;
        if (is_replaced && gh_repeats_too_often(repeats, last->resident_bytes))
            return false;
        if (!is_replaced && last->resident_bytes + last->hugetlb_bytes > 0)
            break;
        free(last->name);
        reading->count--;
    }
    int name_at = 0;
    (void)sscanf(line, " %4s %*s %*s %*s %n", mapping.permissions, &name_at);
    line[strcspn(line, "\n")] = '\0';
    mapping.name = gh_safe_text(name_at > 0 && (size_t)name_at < strlen(line) ? line + name_at : "");
    *GH_APPEND(reading->mappings, reading->count, reading->capacity) = mapping;
    return true;
}

/* "Name:   12 kB" */
static void add_figure(struct gh_wss_reading *reading, char *line) {
    char *colon = strchr(line, ':');
    if (!colon || reading->count == 0)
        return;
    *colon = '\0';
    uint64_t bytes = strtoull(colon + 1, NULL, 10) * GH_KIB;
    struct gh_wss_mapping *mapping = &reading->mappings[reading->count - 1];
    if (strcmp(line, "Rss") == 0)
        mapping->resident_bytes = bytes;
    else if (strcmp(line, "Referenced") == 0)
        mapping->touched_bytes = bytes;
    else if (strcmp(line, "AnonHugePages") == 0 || strstr(line, "PmdMapped"))
        mapping->huge_bytes += bytes;
    else if (strstr(line, "_Hugetlb"))
        mapping->hugetlb_bytes += bytes;
}

static void add_up(struct gh_wss_reading *reading) {
    size_t kept = 0;
    for (size_t i = 0; i < reading->count; i++) {
        struct gh_wss_mapping mapping = reading->mappings[i];
        reading->resident_bytes += mapping.resident_bytes;
        reading->touched_bytes += mapping.touched_bytes;
        reading->huge_bytes += mapping.huge_bytes;
        reading->hugetlb_bytes += mapping.hugetlb_bytes;
        if (mapping.resident_bytes > 0)
            reading->mappings[kept++] = mapping;
        else
            free(mapping.name);
    }
    reading->count = kept;
}

/* Gives EAGAIN, and the mappings so far, if one repeats too often. */
static int read_file(const struct gh_wss_meter *meter, pid_t thread, const char *name,
                     struct gh_wss_reading *reading) {
    gh_wss_free_reading(reading);
    int descriptor = open_of_thread(meter, thread, name, O_RDONLY);
    if (descriptor < 0)
        return errno;
    FILE *file = fdopen(descriptor, "r");
    if (!file) {
        close(descriptor);
        return ENOMEM;
    }
    char *line = NULL;
    size_t capacity = 0;
    struct gh_repeats repeats = {0};
    bool goes_on = true;
    while (goes_on && getline(&line, &capacity, file) > 0) {
        if (line[strspn(line, "0123456789abcdef")] == '-')
            goes_on = add_mapping(reading, line, &repeats);
        else
            add_figure(reading, line);
    }
    int error = ferror(file) ? errno : !goes_on ? EAGAIN : reading->count == 0 ? ESRCH : 0;
    free(line);
    (void)fclose(file);
    add_up(reading);
    return error;
}

/* What lies beyond a mapping that keeps growing counts as one. */
static int read_smaps(const struct gh_wss_meter *meter, pid_t thread, struct gh_wss_reading *reading) {
    int error = read_file(meter, thread, "smaps", reading);
    if (error != EAGAIN || reading->count == 0)
        return error;
    struct gh_wss_reading whole = {0};
    error = read_file(meter, thread, "smaps_rollup", &whole);
    if (!error && whole.resident_bytes > reading->resident_bytes) {
        struct gh_wss_mapping rest = {.start = reading->mappings[reading->count - 1].end,
                                      .end = whole.mappings[0].end,
                                      .permissions = "----",
                                      .name = xstrdup("[all above a growing mapping]"),
                                      .resident_bytes = whole.resident_bytes - reading->resident_bytes,
                                      .touched_bytes =
                                          gh_minus_or_zero(whole.touched_bytes, reading->touched_bytes),
                                      .huge_bytes = gh_minus_or_zero(whole.huge_bytes, reading->huge_bytes)};
        *GH_APPEND(reading->mappings, reading->count, reading->capacity) = rest;
        reading->resident_bytes += rest.resident_bytes;
        reading->touched_bytes += rest.touched_bytes;
        reading->huge_bytes += rest.huge_bytes;
        reading->hugetlb_bytes = whole.hugetlb_bytes;
    }
    gh_wss_free_reading(&whole);
    return error;
}

static int by_touched_bytes(const void *left, const void *right) {
    const struct gh_wss_mapping *a = left;
    const struct gh_wss_mapping *b = right;
    if (a->touched_bytes != b->touched_bytes)
        return a->touched_bytes > b->touched_bytes ? -1 : 1;
    if (a->resident_bytes != b->resident_bytes)
        return a->resident_bytes > b->resident_bytes ? -1 : 1;
    return a->start < b->start ? -1 : 1;
}

int gh_wss_read(const struct gh_wss_meter *meter, struct gh_wss_reading *reading) {
    uint64_t window_ms = gh_now_ms() - meter->cleared_ms;
    int error = through_live_thread(meter, read_smaps, reading);
    reading->window_ms = window_ms;
    if (reading->count > 0)
        qsort(reading->mappings, reading->count, sizeof *reading->mappings, by_touched_bytes);
    return error;
}

void gh_wss_free_reading(struct gh_wss_reading *reading) {
    for (size_t i = 0; i < reading->count; i++)
        free(reading->mappings[i].name);
    free(reading->mappings);
    *reading = (struct gh_wss_reading){0};
}
