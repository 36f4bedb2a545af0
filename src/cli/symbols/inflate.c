#include "cli/symbols/inflate.h"

#include "base/compiler.h"
#include "cli/common/memory.h"

#include <libdeflate.h>
#include <sys/mman.h>

/* The stated size is made resident at once, so one that is hard to believe is left to libdw. */
enum { MAX_RATIO = 64 };

static bool is_needed_for_frames(const char *name) {
    static const char *const others[] = {".debug_aranges",  ".debug_frame",    ".debug_loc",
                                         ".debug_loclists", ".debug_macinfo",  ".debug_macro",
                                         ".debug_pubnames", ".debug_pubtypes", ".debug_names"};
    for (size_t i = 0; i < GH_COUNT_OF(others); i++)
        if (strcmp(name, others[i]) == 0)
            return false;
    return true;
}

/* Depending on its version, libdw asks for the raw data or the converted data. */
static bool replace_content(Elf_Scn *section, GElf_Shdr header, struct gh_inflated_section content) {
    Elf_Data *raw = elf_rawdata(section, NULL), *converted = elf_getdata(section, NULL);
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    header.sh_size = content.bytes;
    if (!raw || !converted || !gelf_update_shdr(section, &header))
        return false;
    raw->d_buf = converted->d_buf = content.start;
    raw->d_size = converted->d_size = content.bytes;
    raw->d_type = converted->d_type = ELF_T_BYTE;
    return true;
}

static void inflate_section(struct gh_inflated *inflated, Elf *elf, Elf_Scn *section, GElf_Shdr header) {
    GElf_Chdr packing;
    const Elf_Data *packed = elf_rawdata(section, NULL);
    size_t skipped_bytes = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT);
    if (!packed || packed->d_size <= skipped_bytes || !gelf_getchdr(section, &packing) ||
        packing.ch_type != ELFCOMPRESS_ZLIB || packing.ch_size / MAX_RATIO > packed->d_size)
        return;
    struct gh_inflated_section content = {mmap(NULL, packing.ch_size, PROT_READ | PROT_WRITE,
                                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
                                          packing.ch_size};
    if (content.start == MAP_FAILED)
        return;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_whole =
        inflater && libdeflate_zlib_decompress(inflater, (const char *)packed->d_buf + skipped_bytes,
                                               packed->d_size - skipped_bytes, content.start, content.bytes,
                                               NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    if (is_whole && replace_content(section, header, content))
        *GH_APPEND(inflated->sections, inflated->count, inflated->capacity) = content;
    else
        munmap(content.start, content.bytes);
}

void gh_inflate_for_frames(struct gh_inflated *inflated, Elf *elf) {
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED))
            continue;
        const char *name = elf_strptr(elf, names, header.sh_name);
        if (!name || strncmp(name, ".debug_", strlen(".debug_")) != 0)
            continue;
        if (is_needed_for_frames(name))
            inflate_section(inflated, elf, section, header);
        else
            replace_content(section, header, (struct gh_inflated_section){0});
    }
}

void gh_inflated_free(struct gh_inflated *inflated) {
    for (size_t i = 0; i < inflated->count; i++)
        munmap(inflated->sections[i].start, inflated->sections[i].bytes);
    free(inflated->sections);
    *inflated = (struct gh_inflated){0};
}
