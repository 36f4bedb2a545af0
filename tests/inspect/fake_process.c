#include "fake_process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct fake_memory fake_memory;

static struct file {
    const char *name;
    const void *text;
    size_t length;
} files[32];

static struct file *find_file(const char *name) {
    struct file *file = files;
    while (file->name && strcmp(file->name, name) != 0)
        file++;
    return file;
}

void fake_set_file(const char *name, const void *text, size_t length) {
    *find_file(name) = (struct file){name, text, length};
}

void fake_set_text(const char *name, const char *text) {
    fake_set_file(name, text, text ? strlen(text) : 0);
}

static int file_with(const void *text, size_t length, uint64_t offset) {
    int descriptor = memfd_create("fake", MFD_CLOEXEC);
    if (descriptor < 0 || pwrite(descriptor, text, length, (off_t)offset) != (ssize_t)length)
        abort();
    return descriptor;
}

static int open_pagemap(void) {
    uint64_t entries[FAKE_RESIDENT_UNITS * GH_UNIT_BYTES / 4096];
    size_t page_bytes = (size_t)getpagesize();
    size_t count = FAKE_RESIDENT_UNITS * GH_UNIT_BYTES / page_bytes;
    for (size_t i = 0; i < count; i++)
        entries[i] = UINT64_C(1) << 63 | UINT64_C(1) << 56; /* present, and mapped only here */
    return file_with(entries, count * sizeof *entries, FAKE_ARENA / page_bytes * sizeof *entries);
}

static int open_file(const struct gh_source *source, const char *name) {
    (void)source;
    if (strcmp(name, "pagemap") == 0)
        return open_pagemap();
    const struct file *file = find_file(strcmp(name, "maps") == 0 ? "smaps" : name);
    return file->text ? file_with(file->text, file->length, 0) : -ENOENT;
}

static long read_memory(const struct gh_source *source, const struct gh_piece *pieces, size_t count) {
    (void)source;
    (void)count;
    uintptr_t offset = pieces->address - (uintptr_t)&fake_memory;
    if (offset > sizeof fake_memory || pieces->bytes > sizeof fake_memory - offset)
        return -EFAULT;
    memcpy(pieces->copy, (const char *)&fake_memory + offset, pieces->bytes);
    return 1;
}

static uintptr_t no_thread_block(const struct gh_source *source, int thread) {
    (void)source;
    (void)thread;
    return 0;
}

const struct gh_source *fake_source(void) {
    /* No real process has this id. */
    static const struct gh_source source = {.read = read_memory,
                                            .open = open_file,
                                            .thread_block = no_thread_block,
                                            .pid = INT32_MAX,
                                            .task = INT32_MAX};
    return &source;
}

static void build_file_start(struct fake_memory *memory) {
    memory->header =
        (Elf64_Ehdr){.e_ident = ELFMAG "\2", .e_phoff = offsetof(struct fake_memory, segments), .e_phnum = 2};
    memory->segments[0].p_type = PT_LOAD;
    memory->segments[1] = (Elf64_Phdr){
        .p_type = PT_NOTE, .p_vaddr = offsetof(struct fake_memory, note), .p_memsz = sizeof memory->note};
    memory->note.header = (Elf64_Nhdr){sizeof GH_NOTE_NAME, sizeof(int64_t), GH_NOTE_TYPE};
    memcpy(memory->note.name, GH_NOTE_NAME, sizeof GH_NOTE_NAME);
    memory->note.distance = (char *)&memory->root - (char *)&memory->note.distance;
    memory->root = (struct gh_root){.magic = GH_ROOT_MAGIC,
                                    .layout = GH_LAYOUT_STAMP,
                                    .version = GH_VERSION,
                                    .heap = &memory->heap,
                                    .profile = &memory->profile,
                                    .mappings = &memory->mappings,
                                    .loaded_ns = 1};
}

static void build_blocks(struct fake_memory *memory) {
    struct gh_unit *units = memory->leaf.units;
    const uint16_t live = GH_FAMILY_MALLOC << GH_STATE_SIZE_BITS;
    memset(units, 0, GH_ARENA_UNITS * sizeof *units);
    units[0] = (struct gh_unit){.kind = GH_UNIT_SPAN,
                                .base = FAKE_ARENA,
                                .size_class = 1,
                                .units = 1,
                                .states = memory->states,
                                .slots = 1024};
    memory->states[0] = live | 40 | GH_STATE_SAMPLED;
    memory->states[1] = live | 40;
    units[1] = (struct gh_unit){.kind = GH_UNIT_RUN,
                                .base = FAKE_ARENA + GH_UNIT_BYTES,
                                .units = 1,
                                .size_bytes = FAKE_RUN_BYTES,
                                .state = live};
    uint32_t number = GH_LEAF_UNITS + FAKE_LARGE_UNIT;
    uint64_t large = (uint64_t)number << GH_UNIT_SHIFT;
    units[FAKE_LARGE_UNIT] = (struct gh_unit){.kind = GH_UNIT_LARGE,
                                              .base = large,
                                              .size_bytes = FAKE_LARGE_BYTES,
                                              .mapping = large,
                                              .mapping_bytes = FAKE_LARGE_BYTES,
                                              .state = live,
                                              .next = number,
                                              .previous = number};
    memory->heap.large.live = number;
    memory->heap.large.allocations = 1;
}

static void build_heap(struct fake_memory *memory) {
    struct gh_heap_books *heap = &memory->heap;
    heap->started = true;
    heap->page_map = memory->page_map;
    heap->leaves = memory->page_map[1] = &memory->leaf;
    heap->threads.caches = memory->thread_caches;
    heap->threads.cache_count = 1;
    heap->threads.live = heap->threads.seen = heap->blocks.arena_count = 1;
    heap->blocks.arenas = memory->leaf.arenas;
    heap->classes[1].slot_bytes = 64;
    memory->leaf.arenas[0] =
        (struct gh_arena){.base = FAKE_ARENA, .end_unit = GH_ARENA_UNITS, .committed_end = 32};
    memory->leaf.next = NULL;
    memory->thread_caches[0] = memory->thread_cache.self = &memory->thread_cache;
    memory->thread_cache.bins[1].popped = 3;
    heap->threads.retired_popped[1] = 2;
    memory->thread_cache.bins[GH_RUN_CLASS].popped = 1;
    build_blocks(memory);
}

static void build_profile(struct fake_memory *memory) {
    struct gh_profile_books *profile = &memory->profile;
    /* One group of frames, then a stack of depth 2 and id 1 whose only group is at word 0. */
    memory->words[0] = UINT64_C(1) << GH_FRAME_ADDRESS_BITS | 0x1234;
    memory->words[1] = 0x5678;
    memory->words[GH_DEPOT_GROUP] = UINT64_C(2) << 32 | 1;
    memory->starts[0] = GH_DEPOT_GROUP;
    memory->modules[0].start = (uintptr_t)memory;
    memory->sites[1].allocated = (struct gh_site_sums){80, 2 * GH_BLOCK_PARTS, 1};
    memory->samples[2] = (struct gh_sample){.block = FAKE_ARENA, .size_bytes = 40, .site = 1, .weight = 2};
    profile->sample_bytes = 80;
    profile->depot.starts = (struct gh_log){1, {memory->starts}};
    profile->depot.words = (struct gh_log){GH_COUNT_OF(memory->words), {memory->words}};
    profile->modules = (struct gh_log){1, {memory->modules}};
    profile->paths = (struct gh_log){1, {memory->paths}};
    profile->sites = (struct gh_log){2, {memory->sites}};
    profile->shards[0] = (struct gh_sample_shard){.table = memory->samples, .capacity = 4, .count = 1};
}

/* The kernel lists nothing at the first region, and an arena at the second. So both are stale, and their
 * site is one that the depot does not have yet. */
static void build_mappings(struct fake_memory *memory) {
    uintptr_t file = (uintptr_t)memory;
    memory->regions[0] = (struct gh_region){.start = file - 8192, .end = file, .site = 2};
    memory->regions[1] = (struct gh_region){.start = FAKE_ARENA, .end = FAKE_ARENA + 8192, .site = 2};
    memory->mapping_sites[0] = (struct gh_mapping_site){2, 16384, 2, 2};
    memory->mappings =
        (struct gh_mapping_books){.regions = {memory->regions, 2, 2}, .sites = {memory->mapping_sites, 1, 1}};
}

void fake_reset(void) {
    static char smaps[512];
    memset(&fake_memory, 0, offsetof(struct fake_memory, leaf));
    build_file_start(&fake_memory);
    build_heap(&fake_memory);
    build_profile(&fake_memory);
    build_mappings(&fake_memory);

    snprintf(
        smaps, sizeof smaps,
        "%" PRIx64 "-%" PRIx64 " rw-p 00000000 00:00 0\nRss: %d kB\nPss: 96 kB\nSwap: 12 kB\n"
        "%" PRIxPTR "-%" PRIxPTR
        " rwxp 00000000 08:01 7    /bin/fake program (deleted)\nRss: 128 kB\nAnonymous: 64 kB\nSwap: 8 kB\n",
        FAKE_ARENA, FAKE_ARENA + GH_ARENA_BYTES, FAKE_RESIDENT_UNITS * GH_UNIT_BYTES / 1024,
        (uintptr_t)&fake_memory, (uintptr_t)(&fake_memory + 1));
    memset(files, 0, sizeof files);
    fake_set_text("smaps", smaps);
    fake_set_text("stat",
                  "7 (a) b\n) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 500 4096 1 1 4096 8192 12288 0\n");
    fake_set_text("status", "Name:\ta\nUid:\t5\t5\t5\t5\nVmHWM:\t     640 kB\n");
    fake_set_text("comm", "a) b\n");
    fake_set_file("cmdline", "fake\0--flag", sizeof "fake\0--flag");
    fake_set_text("/proc/self/stat", "1");
}

static void check(bool holds) {
    if (!holds)
        abort();
}

static uint64_t sum_of_measured(const uint64_t *parts, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += gh_is_measured(parts[i]) ? parts[i] : 0;
    return sum;
}

static void check_snapshot(const struct gh_snapshot *snapshot) {
    const struct gh_rss *rss = &snapshot->rss;
    uint64_t heap_bytes = sum_of_measured(&rss->heap_bytes, 1);
    check(rss->total_bytes ==
          heap_bytes + sum_of_measured(rss->parts + GH_HEAP_PART_COUNT, GH_PART_COUNT - GH_HEAP_PART_COUNT));
    if (snapshot->depth == GH_DEPTH_DEEP)
        check(heap_bytes == sum_of_measured(rss->parts, GH_HEAP_PART_COUNT));
    for (size_t part = 0; part < GH_PART_COUNT; part++)
        check(!gh_is_measured(rss->parts[part]) || rss->parts[part] <= rss->total_bytes);
    check(snapshot->mapping_row_count <= GH_MAX_MAPPING_ROWS);
    for (size_t i = 0; i < snapshot->mapping_row_count; i++) {
        const struct gh_mapping_row *row = &snapshot->mapping_rows[i];
        check(!gh_is_measured(row->site_id) || row->site_id < snapshot->profile.site_count);
        check(strlen(row->name) < sizeof row->name);
    }
    check(snapshot->threads_live <= snapshot->threads_seen);
    check(strlen(snapshot->command) < sizeof snapshot->command);

    struct gh_printer printer;
    gh_printer_to_descriptor(&printer, -1);
    gh_print_parts(&printer, snapshot);
    gh_print_top_sites(&printer, snapshot);
    gh_print_statistics(&printer, &snapshot->heap);
    gh_print_profile_line(&printer, snapshot, 0, 0);
}

void fake_read_and_check(void) {
    struct gh_collector *collector;
    struct gh_snapshot *snapshot;
    if (gh_collector_open_source(fake_source(), &collector) != GH_INSPECT_OK)
        return;
    if (gh_collect(collector, GH_DEPTH_DEEP, &snapshot) == GH_INSPECT_OK)
        check_snapshot(snapshot);
    if (gh_collect(collector, GH_DEPTH_SITES, &snapshot) == GH_INSPECT_OK)
        check_snapshot(snapshot);
    gh_collector_close(collector);
}
