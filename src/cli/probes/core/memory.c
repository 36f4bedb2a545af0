/* The process's memory: from the core, or for the code and constants that it leaves out, from the file with
 * the same build id. */
#include "cli/probes/core/state.h"

#include "base/search.h"

#include <errno.h>
#include <unistd.h>

enum { HEADER_BYTES = 4096 };

static size_t segments_below(const struct gh_core *core, uint64_t address) {
    return GH_RANK(core->segments, core->segment_count, end, address);
}

struct gh_core_segment *gh_core_segment_at(const struct gh_core *core, uint64_t address) {
    size_t low = segments_below(core, address);
    return low < core->segment_count && core->segments[low].start <= address ? &core->segments[low] : NULL;
}

void gh_core_next_stored(const struct gh_source *source, uint64_t *start, uint64_t *end) {
    enum { LONG_BYTES = 1 << 20 }; /* a shorter range is read sooner than searched */
    const struct gh_core *core = source->context;
    for (size_t i = segments_below(core, *start); i < core->segment_count && core->segments[i].start < *end;
         i++) {
        const struct gh_core_segment *segment = &core->segments[i];
        uint64_t stored = GH_MIN(segment->dumped_bytes, gh_minus_or_zero(core->bytes, segment->offset));
        uint64_t from = GH_MAX(*start, segment->start), to = GH_MIN(*end, segment->start + stored);
        if (from < to && to - from > LONG_BYTES) {
            off_t offset = (off_t)(segment->offset + (from - segment->start));
            off_t data = lseek(core->descriptor, offset, SEEK_DATA);
            uint64_t hole = data >= offset ? (uint64_t)(data - offset) : errno == ENXIO ? to - from : 0;
            from += hole >= to - from ? to - from : gh_align_down(hole, sizeof hole);
        }
        if (from < to) {
            *start = from;
            *end = to;
            return;
        }
    }
    *start = *end;
}

/* ---- Files ---- */

static bool read_dumped(const struct gh_core *core, uint64_t address, void *copy, size_t bytes) {
    const struct gh_core_segment *segment = gh_core_segment_at(core, address);
    return segment && bytes <= gh_minus_or_zero(segment->start + segment->dumped_bytes, address) &&
           gh_core_pread(core, segment->offset + (address - segment->start), copy, bytes);
}

static void find_build_id(struct gh_core_file *file, const uint8_t *page, const Elf64_Phdr *notes) {
    if (notes->p_offset >= HEADER_BYTES)
        return;
    size_t alignment = notes->p_align == 8 ? 8 : 4;
    size_t end = notes->p_offset + GH_MIN(notes->p_filesz, HEADER_BYTES - notes->p_offset);
    Elf64_Nhdr note;
    for (size_t at = notes->p_offset; at + sizeof note <= end;) {
        memcpy(&note, page + at, sizeof note);
        size_t content_at = at + gh_align_up(sizeof note + note.n_namesz, alignment);
        if (content_at + note.n_descsz > end)
            return;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
            memcmp(page + at + sizeof note, "GNU", sizeof "GNU") == 0) {
            file->build_id_bytes = GH_MIN((size_t)note.n_descsz, sizeof file->build_id);
            memcpy(file->build_id, page + content_at, file->build_id_bytes);
        }
        at = content_at + gh_align_up(note.n_descsz, alignment);
    }
}

static void read_header(const struct gh_core *core, struct gh_core_file *file) {
    uint8_t page[HEADER_BYTES];
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    if (!file->header_address || !read_dumped(core, file->header_address, page, sizeof page))
        return;
    memcpy(&header, page, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phoff > sizeof page)
        return;
    file->is_loaded = true;
    for (size_t i = 0; i < GH_MIN(header.e_phnum, (sizeof page - header.e_phoff) / sizeof segment); i++) {
        memcpy(&segment, page + header.e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type == PT_NOTE)
            find_build_id(file, page, &segment);
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X) {
            file->code_start =
                file->code_end ? file->code_start : gh_align_down(segment.p_offset, HEADER_BYTES);
            file->code_end = segment.p_offset + segment.p_filesz;
        }
    }
}

static bool has_suffix(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

void gh_core_identify_files(struct gh_core *core) {
    for (size_t i = 0; i < core->file_count; i++)
        read_header(core, &core->files[i]);
    for (struct gh_core_segment *segment = core->segments; segment < core->segments + core->segment_count;
         segment++) {
        if (!segment->file)
            continue;
        struct gh_core_file *file = &core->files[segment->file - 1];
        file->is_loaded |= (segment->flags & (PF_X | PF_W)) == PF_X;
        /* A filter may have left out the header too. */
        file->is_loaded |= segment->is_omitted && file->header_address &&
                           (strstr(lbasename(file->path), ".so.") || has_suffix(file->path, ".so") ||
                            (core->program >= segment->start && core->program < segment->end));
        if (segment->is_omitted && segment->file_offset >= file->code_start &&
            segment->file_offset < file->code_end)
            segment->flags |= PF_X;
    }
}

/* Without a build id, the file must be older than the core and start with the same page. */
static bool is_the_same(const struct gh_core *core, const struct gh_core_file *file) {
    const struct gh_elf_file *found = &file->found.code;
    const struct timespec *changed = &found->status.st_mtim;
    uint8_t page[HEADER_BYTES];
    size_t bytes = 0;
    const char *content = elf_rawfile(found->elf, &bytes);
    return !file->is_deleted && content && bytes >= sizeof page &&
           (changed->tv_sec != core->written.tv_sec ? changed->tv_sec < core->written.tv_sec
                                                    : changed->tv_nsec <= core->written.tv_nsec) &&
           read_dumped(core, file->header_address, page, sizeof page) &&
           memcmp(page, content, sizeof page) == 0;
}

/* NULL unless the very file is on this machine. */
static Elf *find_file(const struct gh_core *core, struct gh_core_file *file) {
    if (!file->was_sought && file->is_loaded && file->header_address) {
        struct gh_symbol_module module = {
            .path = file->path, .build_id = file->build_id, .build_id_bytes = file->build_id_bytes};
        gh_module_files_open(&file->found, 0, &module);
        if (file->found.code.elf && file->build_id_bytes == 0 && !is_the_same(core, file))
            gh_module_files_close(&file->found);
    }
    file->was_sought = true;
    return file->found.code.elf;
}

bool gh_core_vouches_for(const struct gh_source *source, uint64_t start) {
    struct gh_core *core = source->context;
    const struct gh_core_segment *segment = gh_core_segment_at(core, start);
    return segment && segment->file && find_file(core, &core->files[segment->file - 1]);
}

static bool read_from_file(const struct gh_core *core, const struct gh_core_segment *segment,
                           uint64_t address, uint8_t *copy, size_t bytes) {
    Elf *elf = find_file(core, &core->files[segment->file - 1]);
    size_t file_bytes = 0;
    const char *content = elf ? elf_rawfile(elf, &file_bytes) : NULL;
    uint64_t offset = segment->file_offset + (address - segment->start);
    if (!content || offset >= file_bytes)
        return false;
    size_t present_bytes = GH_MIN(bytes, file_bytes - offset);
    memcpy(copy, content + offset, present_bytes);
    memset(copy + present_bytes, 0, bytes - present_bytes);
    return true;
}

/* ---- Reading ---- */

/* Gives the number of bytes that came from one place, or 0. */
static size_t read_some(struct gh_core *core, uint64_t address, uint8_t *copy, size_t bytes) {
    const struct gh_core_segment *segment = gh_core_segment_at(core, address);
    if (!segment)
        return 0;
    uint64_t offset = address - segment->start;
    if (offset < segment->dumped_bytes) {
        bytes = GH_MIN(bytes, segment->dumped_bytes - offset);
        bool is_there = gh_core_pread(core, segment->offset + offset, copy, bytes);
        core->has_missed |= !is_there;
        return is_there ? bytes : 0;
    }
    bytes = GH_MIN(bytes, segment->end - address);
    /* Only code is then sure to be as it is in its file. */
    if (core->lacks_private_memory && !(segment->flags & PF_X)) {
        core->has_missed = true;
        return 0;
    }
    if (segment->file)
        return read_from_file(core, segment, address, copy, bytes) ? bytes : 0;
    if (!core->lists_files)
        return 0;
    /* The kernel leaves out anonymous memory that was never written. */
    memset(copy, 0, bytes);
    return bytes;
}

static bool read_piece(struct gh_core *core, const struct gh_piece *piece) {
    const struct gh_core_gap *gap = gh_core_gap_from(&core->facts, piece->address);
    if (piece->bytes > 0 && gap && gh_minus_or_zero(gap->start, piece->address) < piece->bytes) {
        core->has_missed = true;
        return false;
    }
    for (size_t at = 0, done; at < piece->bytes; at += done)
        if ((done = read_some(core, piece->address + at, (uint8_t *)piece->copy + at, piece->bytes - at)) ==
            0)
            return false;
    return true;
}

long gh_core_read(const struct gh_source *source, const struct gh_piece *pieces, size_t count) {
    size_t done = 0;
    while (done < count && read_piece(source->context, &pieces[done]))
        done++;
    return done > 0 ? (long)done : -EFAULT;
}
