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

/* The source's context is the meter. */
static int open_for_reader(const struct gh_source *source, const char *name) {
    int descriptor = open_of_thread(source->context, source->task, name, O_RDONLY);
    return descriptor < 0 ? -errno : descriptor;
}

static void add_mapping(struct gh_wss_reading *reading, const struct gh_mapping *mapping,
                        const char *permissions, const char *name) {
    reading->hugetlb_bytes += mapping->hugetlb_bytes;
    if (mapping->resident_bytes == 0)
        return;
    struct gh_wss_mapping added = {.start = mapping->start,
                                   .end = mapping->end,
                                   .name = gh_safe_text(name),
                                   .resident_bytes = mapping->resident_bytes,
                                   .touched_bytes = mapping->touched_bytes,
                                   .huge_bytes = mapping->huge_bytes};
    memcpy(added.permissions, permissions, sizeof added.permissions - 1);
    if (mapping->is_deleted) {
        char *path = added.name;
        added.name = concat(path, " (deleted)", NULL);
        free(path);
    }
    *GH_APPEND(reading->mappings, reading->count, reading->capacity) = added;
    reading->resident_bytes += added.resident_bytes;
    reading->touched_bytes += added.touched_bytes;
    reading->huge_bytes += added.huge_bytes;
}

static int read_smaps(const struct gh_wss_meter *meter, pid_t thread, struct gh_wss_reading *reading) {
    const struct gh_source source = {.open = open_for_reader, .context = (void *)meter, .task = thread};
    struct gh_mappings mappings = {0};
    struct gh_mapping rest;
    struct gh_lines lines;
    gh_wss_free_reading(reading);
    int error = -gh_mappings_read_touched(&mappings, &source, &lines, &rest);
    if (!error && gh_mappings_count(&mappings) == 0)
        error = ESRCH;
    for (size_t i = 0; !error && i < gh_mappings_count(&mappings); i++) {
        const struct gh_mapping *mapping = (const struct gh_mapping *)mappings.list.data + i;
        const char permissions[] = {mapping->readable ? 'r' : '-', mapping->writable ? 'w' : '-',
                                    mapping->executable ? 'x' : '-', mapping->shared ? 's' : 'p'};
        add_mapping(reading, mapping, permissions, gh_mapping_name(&mappings, mapping));
    }
    if (!error)
        add_mapping(reading, &rest, "----", "[all above a growing mapping]");
    gh_mappings_free(&mappings);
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
