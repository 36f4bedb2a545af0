/* Damages a valid core, and has it read, listed and checked. Each five bytes of the input name a region, a
 * place in it, a way to change it and a value. Damage to the books themselves reaches the list and the check.
 */
#include "cli/probes/blocks/blocks.h"
#include "cli/probes/check/check.h"
#include "cli/probes/core/core.h"
#include "cli/symbols/files.h"
#include "inspect/fake_process.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
enum { MACHINE = EM_X86_64 };
#else
enum { MACHINE = EM_AARCH64 };
#endif
enum { PAGE = 4096, ARENA_BYTES = 3 * GH_UNIT_BYTES, SEGMENTS = 6 };
#define BOOKS_BYTES (offsetof(struct fake_memory, leaf.units[FAKE_LARGE_UNIT + 64]))

/* A path in the input must not lead to this machine's files. */
void gh_module_files_open(struct gh_module_files *files, pid_t pid, const struct gh_symbol_module *module) {
    (void)files, (void)pid, (void)module;
}

void gh_module_files_close(struct gh_module_files *files) {
    (void)files;
}

#define NOTE(member, content)    \
    struct {                     \
        Elf64_Nhdr header;       \
        char name[8];            \
        uint32_t words[content]; \
    } member

static struct image {
    Elf64_Ehdr header;
    Elf64_Phdr segments[SEGMENTS];
    struct {
        NOTE(status, 112);
        NOTE(process, 34);
        NOTE(vector, 8);
        NOTE(files, 26);
        NOTE(registers, 16);
    } notes;
    Elf64_Shdr section;
    _Alignas(64) uint8_t books[BOOKS_BYTES];
    uint8_t arena[ARENA_BYTES];
    uint8_t stack[PAGE];
} image;

#define BEGIN_NOTE(member, type)                                                                     \
    (image.notes.member.header = (Elf64_Nhdr){sizeof "CORE", sizeof image.notes.member.words, type}, \
     memcpy(image.notes.member.name, "CORE", sizeof "CORE"))

static void build_notes(uint64_t books, uint64_t stack) {
    static const char paths[] = "/lib/libglassheap.so\0/data (deleted)";
    const uint64_t vector[] = {AT_RANDOM, stack, AT_NULL, 0};
    const uint64_t files[] = {
        2, PAGE, books, books + BOOKS_BYTES, 0, stack + 2 * (uint64_t)PAGE, stack + 3 * (uint64_t)PAGE, 1};
    BEGIN_NOTE(status, NT_PRSTATUS);
    BEGIN_NOTE(process, NT_PRPSINFO);
    BEGIN_NOTE(vector, NT_AUXV);
    BEGIN_NOTE(files, NT_FILE);
    BEGIN_NOTE(registers, NT_FPREGSET);
    memcpy(image.notes.vector.words, vector, sizeof vector);
    memcpy(image.notes.files.words, files, sizeof files);
    memcpy((char *)image.notes.files.words + sizeof files, paths, sizeof paths);
}

static void build_image(void) {
    static struct gh_advice_books *const advice = (struct gh_advice_books *)&fake_memory.leaf.units[600];
    const uint64_t books = (uintptr_t)&fake_memory, stack = 1 << 24;
    const uint64_t large = FAKE_ARENA + (uint64_t)FAKE_LARGE_UNIT * GH_UNIT_BYTES;
    fake_reset();
    fake_memory.mappings.advice = advice;
    advice->undumped[0] = advice->marked = (struct gh_advised){stack + PAGE, stack + 2 * (uint64_t)PAGE};
    memset(&image, 0, sizeof image);
    memcpy(image.books, &fake_memory, sizeof image.books);
    image.header = (Elf64_Ehdr){.e_ident = ELFMAG "\2\1\1",
                                .e_type = ET_CORE,
                                .e_machine = MACHINE,
                                .e_phoff = offsetof(struct image, segments),
                                .e_shoff = offsetof(struct image, section),
                                .e_phentsize = sizeof(Elf64_Phdr),
                                .e_phnum = SEGMENTS};
    image.section.sh_info = SEGMENTS;
    const Elf64_Phdr segments[SEGMENTS] = {
        {PT_NOTE, 0, offsetof(struct image, notes), 0, 0, sizeof image.notes, 0, 4},
        {PT_LOAD, PF_R | PF_W | PF_X, offsetof(struct image, books), books, 0, BOOKS_BYTES, BOOKS_BYTES,
         PAGE},
        {PT_LOAD, PF_R | PF_W, offsetof(struct image, arena), FAKE_ARENA, 0, ARENA_BYTES, ARENA_BYTES, PAGE},
        {PT_LOAD, PF_R | PF_W, offsetof(struct image, stack), stack, 0, PAGE, PAGE, PAGE},
        {PT_LOAD, PF_R | PF_W, 0, stack + PAGE, 0, 0, PAGE, PAGE},
        {PT_LOAD, PF_R | PF_W, 0, large, 0, 0, FAKE_LARGE_BYTES, PAGE}};
    memcpy(image.segments, segments, sizeof segments);
    build_notes(books, stack);
}

static uint64_t changed(uint64_t word, unsigned way, uint64_t value) {
    switch (way / 8 % 4) {
    case 0:
        return word ^ value << (way % 8 * 8);
    case 1:
        return value << (way % 8 * 8);
    case 2:
        return word - value * 8;
    default:
        return word | UINT64_C(0xffff) << (way % 8 * 8);
    }
}

#define OF_IMAGE(member) {offsetof(struct image, member), sizeof image.member}
#define OF_BOOKS(member) \
    {offsetof(struct image, books) + offsetof(struct fake_memory, member), sizeof fake_memory.member}

/* Gives the length of the file. */
static size_t damage_image(const uint8_t *data, size_t size) {
    static const struct {
        size_t offset, bytes;
    } regions[] = {OF_IMAGE(header),
                   OF_IMAGE(segments),
                   OF_IMAGE(notes),
                   OF_IMAGE(notes.files),
                   OF_IMAGE(section),
                   OF_BOOKS(header),
                   OF_BOOKS(segments),
                   OF_BOOKS(note),
                   OF_BOOKS(root),
                   OF_BOOKS(heap.guarded),
                   {offsetof(struct image, books) + offsetof(struct fake_memory, heap), 16},
                   OF_BOOKS(heap.classes[1]),
                   OF_BOOKS(states[0]),
                   OF_BOOKS(samples),
                   OF_BOOKS(leaf.arenas[0]),
                   OF_BOOKS(leaf.units[0]),
                   OF_BOOKS(leaf.units[1]),
                   OF_BOOKS(leaf.units[2]),
                   OF_BOOKS(leaf.units[600]),
                   OF_BOOKS(leaf.units[FAKE_LARGE_UNIT])};
    size_t length = sizeof image;
    for (; size >= 5; data += 5, size -= 5) {
        size_t region = data[0] % (GH_COUNT_OF(regions) + 1), place = data[1] | (size_t)data[2] << 8;
        if (region == GH_COUNT_OF(regions)) {
            length = GH_MIN(sizeof image, place << data[3] % 5);
            continue;
        }
        char *at = (char *)&image + regions[region].offset + place * 4 % regions[region].bytes;
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word = changed(word, data[3], data[4]);
        memcpy(at, &word, sizeof word);
    }
    return length;
}

static void check_gaps(const struct gh_source *source) {
    const struct gh_core_facts *facts = gh_core_facts_of(source);
    for (size_t i = 0; i < facts->gap_count; i++) {
        const struct gh_core_gap *gap = &facts->gaps[i];
        char byte;
        if (gap->start >= gap->end || (i > 0 && gap[-1].end > gap->start) ||
            gh_source_read(source, gap->start, &byte, 1))
            abort();
    }
}

static void check_list(const struct gh_collector *collector) {
    struct gh_block_list list;
    if (gh_block_list_read(&list, gh_collector_source(collector), gh_collector_root_address(collector),
                           gh_collector_mappings(collector)) == GH_INSPECT_OK)
        for (const struct gh_block_group *group = list.groups; group < list.groups + list.group_count;
             group++) {
            struct gh_listed_block last;
            if (!gh_block_find(&list, group->base + group->slots * group->slot_bytes - 1, &last) ||
                last.number != group->first_slot + group->slots - 1)
                abort();
        }
    gh_block_list_free(&list);
}

/* Whether it got as far as checking blocks. */
static bool read_core(const struct gh_core *core) {
    struct gh_collector *collector;
    struct gh_snapshot *snapshot = NULL;
    struct gh_damage *damage = NULL;
    enum gh_inspect_error error = gh_collector_open_source(gh_core_source(core), &collector);
    if (!error) {
        gh_collector_expect_root(collector, gh_core_facts_of(gh_core_source(core))->root_address);
        error = gh_collect(collector, GH_DEPTH_DEEP, &snapshot);
    }
    if (!error && gh_is_measured(snapshot->rss.total_bytes))
        abort();
    if (!error && !snapshot->books) {
        check_list(collector);
        damage = gh_check_blocks(collector, snapshot, &error);
    }
    bool has_checked = damage && damage->checked_blocks > 0;
    gh_damage_free(damage);
    gh_collector_close(collector);
    return has_checked;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    build_image();
    size_t length = damage_image(data, size);
    static int file = -1;
    file = file < 0 ? memfd_create("core", MFD_CLOEXEC) : file;
    if (pwrite(file, &image, length, 0) != (ssize_t)length || ftruncate(file, (off_t)length) != 0)
        abort();
    char path[64], *problem;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct gh_core *core = gh_core_open(path, &problem);
    if (core)
        check_gaps(gh_core_source(core));
    /* Opening is far quicker than the rest, so most inputs end there. */
    bool has_checked = core && size % 5 == 0 && read_core(core);
    /* Or else nothing would get past the header. */
    if (!core != !!problem || (size == 0 && !has_checked))
        abort();
    gh_core_close(core);
    free(problem);
    return 0;
}
