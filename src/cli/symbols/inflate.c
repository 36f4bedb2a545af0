#include "cli/symbols/inflate.h"

#include "cli/common/memory.h"
#include "cli/symbols/files.h"

#include <dwarf.h>
#include <libdeflate.h>
#include <sys/mman.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    /* The stated size is made resident at once, so one that is hard to believe is left to libdw. */
    MAX_RATIO = 64,
    /* zlib can stop halfway, but libdeflate is twice as fast. So zlib does at most this part of a section. */
    STREAMED_PART = 3,
    MAX_UNIT_HEADER_BYTES = 40,
};

/* ---- Sections ---- */

static void end_stream(struct gh_inflated_section *section) {
    if (section->stream)
        inflateEnd(section->stream);
    free(section->stream);
    section->stream = NULL;
}

static bool inflate_whole(struct gh_inflated_section *section) {
    if (section->ready_bytes == section->bytes)
        return true;
    end_stream(section);
    section->ready_bytes = section->bytes;
    /* One fault for each page would add much to the time. */
    madvise(section->start, section->bytes, MADV_HUGEPAGE);
#ifdef MADV_POPULATE_WRITE
    madvise(section->start, section->bytes, MADV_POPULATE_WRITE);
#endif
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_whole =
        inflater && libdeflate_zlib_decompress(inflater, section->packed, section->packed_bytes,
                                               section->start, section->bytes, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return is_whole;
}

static bool stream_up_to(struct gh_inflated_section *section, size_t bytes) {
    if (!section->stream) {
        section->stream = xcalloc(1, sizeof *section->stream);
        section->stream->next_in = section->packed;
        section->stream->avail_in = (uInt)section->packed_bytes;
        if (inflateInit(section->stream) != Z_OK)
            return false;
    }
    section->stream->next_out = section->start + section->ready_bytes;
    section->stream->avail_out = (uInt)(bytes - section->ready_bytes);
    if (inflate(section->stream, Z_SYNC_FLUSH) != Z_OK || section->stream->avail_out != 0)
        return false;
    section->ready_bytes = bytes;
    return true;
}

/* What a damaged section leaves behind is, to libdw, damaged DWARF. */
static void inflate_up_to(struct gh_inflated_section *section, uint64_t bytes) {
    if (bytes > section->ready_bytes &&
        (bytes > section->bytes / STREAMED_PART || !stream_up_to(section, bytes)))
        inflate_whole(section);
}

/* Makes room for its content, of which nothing is ready yet. */
static bool open_section(struct gh_inflated_section *content, Elf *elf, Elf_Scn *section) {
    GElf_Chdr packing;
    const Elf_Data *packed = elf_rawdata(section, NULL);
    size_t skipped_bytes = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT);
    if (!packed || packed->d_size <= skipped_bytes || !gelf_getchdr(section, &packing) ||
        packing.ch_type != ELFCOMPRESS_ZLIB || packing.ch_size / MAX_RATIO > packed->d_size)
        return false;
    void *start = mmap(NULL, packing.ch_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return false;
    *content = (struct gh_inflated_section){.start = start,
                                            .bytes = packing.ch_size,
                                            .packed = (const uint8_t *)packed->d_buf + skipped_bytes,
                                            .packed_bytes = packed->d_size - skipped_bytes};
    return true;
}

static void close_section(struct gh_inflated_section *content) {
    end_stream(content);
    if (content->start)
        munmap(content->start, content->bytes);
    *content = (struct gh_inflated_section){0};
}

/* ---- The list of units ---- */

/* Reads the form of .debug_aranges that 64-bit programs have, and stops at any other. libdw's reader of it
 * would look at the header of each unit. */
static void list_units(struct gh_address_ranges *units, const uint8_t *at, size_t left_bytes) {
    struct __attribute__((packed)) {
        uint32_t length;
        uint16_t version;
        uint32_t unit;
        uint8_t address_bytes, segment_bytes, padding[4];
    } header;
    while (left_bytes >= sizeof header) {
        memcpy(&header, at, sizeof header);
        size_t bytes = sizeof header.length + header.length;
        if (bytes > left_bytes || header.version != 2 || header.address_bytes != 8 ||
            header.segment_bytes != 0)
            break;
        uint64_t range[2];
        for (size_t offset = sizeof header; offset + sizeof range <= bytes; offset += sizeof range) {
            memcpy(range, at + offset, sizeof range);
            gh_address_ranges_add(units, range[0], range[0] + range[1], header.unit);
        }
        at += bytes;
        left_bytes -= bytes;
    }
    gh_address_ranges_sort(units);
}

static void read_unit_list(struct gh_address_ranges *units, Elf *elf) {
    Elf_Scn *section = gh_elf_section(elf, ".debug_aranges");
    const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    GElf_Shdr header;
    if (!data || !data->d_buf || !gelf_getshdr(section, &header))
        return;
    struct gh_inflated_section content = {0};
    if (!(header.sh_flags & SHF_COMPRESSED))
        list_units(units, data->d_buf, data->d_size);
    else if (open_section(&content, elf, section) && inflate_whole(&content))
        list_units(units, content.start, content.bytes);
    close_section(&content);
}

/* ---- The file ---- */

static bool is_needed_for_frames(const char *name) {
    static const char *const others[] = {".debug_aranges",  ".debug_frame",    ".debug_loc",
                                         ".debug_loclists", ".debug_macinfo",  ".debug_macro",
                                         ".debug_pubnames", ".debug_pubtypes", ".debug_names"};
    for (size_t i = 0; i < GH_COUNT_OF(others); i++)
        if (strcmp(name, others[i]) == 0)
            return false;
    return true;
}

static void inflate_section(struct gh_inflated *inflated, Elf *elf, Elf_Scn *section) {
    struct gh_inflated_section content = {0};
    if (open_section(&content, elf, section) && inflate_whole(&content) &&
        gh_elf_replace_content(section, content.start, content.bytes))
        *GH_APPEND(inflated->sections, inflated->count, inflated->capacity) = content;
    else
        close_section(&content);
}

static void put_off(struct gh_inflated_section *content, Elf *elf, const char *name) {
    Elf_Scn *section = gh_elf_section(elf, name);
    GElf_Shdr header;
    if (!section || !gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED))
        return;
    /* zlib counts in 32 bits. */
    if (!open_section(content, elf, section) || GH_MAX(content->bytes, content->packed_bytes) > UINT32_MAX ||
        !gh_elf_replace_content(section, content->start, content->bytes))
        close_section(content);
}

void gh_inflate_for_frames(struct gh_inflated *inflated, Elf *elf, bool may_put_off) {
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return;
    if (may_put_off)
        put_off(&inflated->info, elf, ".debug_info");
    if (inflated->info.start) {
        put_off(&inflated->lines, elf, ".debug_line");
        read_unit_list(&inflated->units, elf);
    }
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED))
            continue;
        const char *name = elf_strptr(elf, names, header.sh_name);
        if (!name || strncmp(name, ".debug_", strlen(".debug_")) != 0)
            continue;
        if (is_needed_for_frames(name))
            inflate_section(inflated, elf, section);
        else
            gh_elf_replace_content(section, NULL, 0);
    }
}

/* ---- Units ---- */

/* Link-time optimization, dwz and type units describe a function partly in other units. */
static bool refers_to_others(Dwarf_Die *unit) {
    size_t bytes = 0;
    for (Dwarf_Off offset = 0;; offset += bytes) {
        Dwarf_Abbrev *abbreviation = dwarf_getabbrev(unit, offset, &bytes);
        if (!abbreviation || abbreviation == DWARF_END_ABBREV)
            return !abbreviation;
        unsigned form;
        for (size_t i = 0; dwarf_getabbrevattr(abbreviation, i, NULL, &form, NULL) == 0; i++)
            if (form == DW_FORM_ref_addr || form == DW_FORM_ref_sig8 || form == DW_FORM_indirect)
                return true;
    }
}

static void inflate_lines_of(struct gh_inflated_section *lines, Dwarf_Die *unit) {
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    uint32_t length;
    if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) != 0 ||
        offset > lines->bytes || lines->bytes - offset < sizeof length)
        return;
    inflate_up_to(lines, offset + sizeof length);
    /* The escape to a 64-bit length is itself long enough to ask for everything. */
    memcpy(&length, lines->start + offset, sizeof length);
    inflate_up_to(lines, offset + sizeof length + length);
}

static bool inflate_unit(struct gh_inflated *inflated, Dwarf *dwarf, Dwarf_Off offset, Dwarf_Die *unit) {
    Dwarf_Off end;
    size_t header_bytes;
    inflate_up_to(&inflated->info, offset + MAX_UNIT_HEADER_BYTES);
    if (dwarf_nextcu(dwarf, offset, &end, &header_bytes, NULL, NULL, NULL) != 0)
        return false;
    inflate_up_to(&inflated->info, end);
    if (!dwarf_offdie(dwarf, offset + header_bytes, unit) || refers_to_others(unit))
        return false;
    inflate_lines_of(&inflated->lines, unit);
    return true;
}

bool gh_inflate_unit_at(struct gh_inflated *inflated, Dwarf *dwarf, uint64_t address, Dwarf_Die *unit) {
    const struct gh_address_range *range = gh_address_ranges_find(&inflated->units, address);
    if (range && inflate_unit(inflated, dwarf, range->value, unit))
        return true;
    inflate_whole(&inflated->info);
    inflate_whole(&inflated->lines);
    return false;
}

void gh_inflated_free(struct gh_inflated *inflated) {
    for (size_t i = 0; i < inflated->count; i++)
        close_section(&inflated->sections[i]);
    close_section(&inflated->info);
    close_section(&inflated->lines);
    free(inflated->sections);
    free(inflated->units.items);
    *inflated = (struct gh_inflated){0};
}
