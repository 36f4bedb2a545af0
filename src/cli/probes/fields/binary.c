#include "cli/probes/fields/binary.h"

#include "cli/common/memory.h"

static void read_segments(struct gh_binary *binary, Elf *elf, bool is_fixed) {
    size_t file_bytes = 0, count = 0;
    const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &file_bytes);
    bool is_program = is_fixed;
    GElf_Phdr header, locals = {0};
    if (file == NULL || elf_getphdrnum(elf, &count) != 0)
        return;
    for (size_t i = 0; i < count && gelf_getphdr(elf, (int)i, &header) != NULL; i++) {
        is_program |= header.p_type == PT_INTERP;
        if (header.p_type == PT_TLS)
            locals = header;
        if (header.p_type != PT_LOAD || header.p_offset > file_bytes ||
            header.p_filesz > file_bytes - header.p_offset)
            continue;
        *GH_APPEND(binary->segments, binary->segment_count, binary->segment_capacity) =
            (struct gh_segment){header.p_vaddr, header.p_filesz, file + header.p_offset};
        if (is_fixed) {
            binary->fixed_start = binary->segments[0].address;
            binary->fixed_end = header.p_vaddr + header.p_memsz;
        }
    }
    /* The program's own lie right below the thread pointer on x86, and past two words above it on ARM. */
    uint64_t alignment = GH_MAX(locals.p_align, 1U);
    if (is_program && binary->machine == EM_X86_64)
        binary->thread_locals = GH_THREAD_POINTER - ((locals.p_memsz + alignment - 1) & -alignment);
    else if (is_program)
        binary->thread_locals = GH_THREAD_POINTER + GH_MAX(alignment, 2 * sizeof(uint64_t));
}

static void read_relocations(struct gh_binary *binary, Elf *elf, Elf_Scn *section, const GElf_Shdr *header) {
    GElf_Shdr symbols_header;
    Elf_Scn *symbols_section = elf_getscn(elf, header->sh_link);
    Elf_Data *data = elf_getdata(section, NULL), *symbols = elf_getdata(symbols_section, NULL);
    if (data == NULL || gelf_getshdr(symbols_section, &symbols_header) == NULL)
        return;
    GElf_Rela entry;
    for (int i = 0; gelf_getrela(data, i, &entry) != NULL; i++) {
        struct gh_relocated_word word = {.address = entry.r_offset};
        GElf_Sym symbol;
        uint64_t type = GELF_R_TYPE(entry.r_info);
        word.is_in_got = type == R_X86_64_GLOB_DAT || type == R_X86_64_JUMP_SLOT ||
                         type == R_AARCH64_GLOB_DAT || type == R_AARCH64_JUMP_SLOT;
        if (type == R_X86_64_RELATIVE || type == R_AARCH64_RELATIVE) {
            word.value = (uint64_t)entry.r_addend;
        } else if (word.is_in_got && gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info), &symbol) != NULL) {
            word.value = symbol.st_shndx != SHN_UNDEF ? symbol.st_value : 0;
            word.name = elf_strptr(elf, symbols_header.sh_link, symbol.st_name);
        } else {
            continue;
        }
        *GH_APPEND(binary->words, binary->word_count, binary->word_capacity) = word;
    }
}

static int compare_words(const void *left, const void *right) {
    const struct gh_relocated_word *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

void gh_binary_open(struct gh_binary *binary, Elf *elf) {
    GElf_Ehdr file;
    GElf_Shdr header;
    if (gelf_getehdr(elf, &file) == NULL)
        return;
    binary->machine = file.e_machine;
    read_segments(binary, elf, file.e_type == ET_EXEC);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;)
        if (gelf_getshdr(section, &header) != NULL && header.sh_type == SHT_RELA &&
            (header.sh_flags & SHF_ALLOC) != 0)
            read_relocations(binary, elf, section, &header);
    if (binary->word_count > 0)
        qsort(binary->words, binary->word_count, sizeof *binary->words, compare_words);
}

void gh_binary_close(struct gh_binary *binary) {
    free(binary->segments);
    free(binary->words);
}

const uint8_t *gh_bytes_at(const struct gh_binary *binary, uint64_t address, uint64_t bytes) {
    for (size_t i = 0; i < binary->segment_count; i++) {
        const struct gh_segment *segment = &binary->segments[i];
        uint64_t offset = address - segment->address;
        if (offset < segment->size_bytes && bytes <= segment->size_bytes - offset)
            return segment->bytes + offset;
    }
    return NULL;
}

const struct gh_relocated_word *gh_relocated_word_at(const struct gh_binary *binary, uint64_t address) {
    struct gh_relocated_word key = {.address = address};
    return binary->word_count > 0
               ? bsearch(&key, binary->words, binary->word_count, sizeof key, compare_words)
               : NULL;
}
