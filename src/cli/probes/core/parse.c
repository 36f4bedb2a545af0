/* The ELF structure of a core: its segments and its notes. Nothing in the file is trusted.
 *
 * libelf is not used, because it refuses a core whose end is missing, and those are common. */
#include "cli/probes/core/state.h"

#include <signal.h>
#include <unistd.h>

/* Above this lie only the kernel's own pages, such as [vsyscall]. */
#define HIGHEST_ADDRESS (UINT64_C(1) << 57)

#if defined(__x86_64__)
enum { OWN_MACHINE = EM_X86_64, GENERAL_WORDS = 27, STACK_POINTER = 19, PROGRAM_COUNTER = 16 };
#else
enum { OWN_MACHINE = EM_AARCH64, GENERAL_WORDS = 34, STACK_POINTER = 31, PROGRAM_COUNTER = 32 };
#endif
enum { X86_CALL_NUMBER = 15, X86_FS_BASE = 21 };

enum { HEADERS_PER_READ = 256, MAX_NOTE_BYTES = 1 << 30 };

/* The starts of NT_PRSTATUS and NT_PRPSINFO, which are the same on every 64-bit Linux. */
struct status_note {
    int32_t signal_info[3];
    int16_t signal;
    uint64_t pending, held;
    int32_t thread, parent, group, session;
    uint64_t times[8];
};

struct process_note {
    char state[4];
    uint64_t flags;
    uint32_t user, user_group;
    int32_t pid, parent, group, session;
    char name[16], arguments[80];
};

struct listed_file {
    uint64_t start, end, offset;
    const char *path;
};

/* The bytes of a segment in the file. */
struct content {
    uint64_t start, end, alignment;
};

struct parser {
    struct gh_core *core;
    Elf64_Phdr *notes;
    size_t note_count, note_capacity;
    uint8_t *file_note; /* which `listed` points into */
    struct listed_file *listed;
    size_t listed_count;
    size_t word_capacity; /* of the last thread */
    struct content *contents;
    size_t content_count, content_capacity;
};

bool gh_core_pread(const struct gh_core *core, uint64_t offset, void *copy, size_t bytes) {
    if (offset > core->bytes || bytes > core->bytes - offset)
        return false;
    for (size_t at = 0; at < bytes;) {
        ssize_t done = pread(core->descriptor, (char *)copy + at, bytes - at, (off_t)(offset + at));
        if (done <= 0)
            return false;
        at += (size_t)done;
    }
    return true;
}

/* For items that start with a uint64_t. */
static int by_address(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* ---- Notes ---- */

static void add_words(struct parser *parser, const uint8_t *data, size_t count) {
    struct gh_core_facts *facts = &parser->core->facts;
    if (facts->thread_count == 0 || count == 0)
        return;
    struct gh_core_thread *thread = &facts->threads[facts->thread_count - 1];
    thread->words =
        gh_grow(thread->words, &parser->word_capacity, thread->word_count + count, sizeof *thread->words);
    memcpy(thread->words + thread->word_count, data, count * sizeof *thread->words);
    thread->word_count += count;
}

static void take_status(struct parser *parser, const uint8_t *data, size_t bytes) {
    struct gh_core *core = parser->core;
    struct status_note status;
    if (bytes < sizeof status + (core->is_foreign ? 0 : GENERAL_WORDS * sizeof(uint64_t))) {
        core->facts.lacks_threads = true;
        return;
    }
    memcpy(&status, data, sizeof status);
    if (core->facts.thread_count == 0 && !core->facts.is_from_gcore)
        core->facts.signal = GH_MAX(status.signal, 0);
    struct gh_core_thread *thread =
        GH_APPEND(core->facts.threads, core->facts.thread_count, core->thread_capacity);
    thread->id = status.thread;
    parser->word_capacity = 0;
    if (core->is_foreign)
        return;
    add_words(parser, data + sizeof status, GENERAL_WORDS);
    thread->general_count = GENERAL_WORDS;
    thread->stack_pointer = thread->words[STACK_POINTER];
    thread->program_counter = thread->words[PROGRAM_COUNTER];
    thread->is_in_system_call = OWN_MACHINE == EM_X86_64 && (int64_t)thread->words[X86_CALL_NUMBER] >= 0;
    thread->thread_pointer = OWN_MACHINE == EM_X86_64 ? thread->words[X86_FS_BASE] : 0;
}

static void take_signal(struct gh_core *core, const uint8_t *data, size_t bytes) {
    siginfo_t info;
    if (bytes < sizeof info || core->is_foreign)
        return;
    memcpy(&info, data, sizeof info);
    if (info.si_signo == core->facts.signal && ((info.si_signo == SIGSEGV && info.si_code == SEGV_MAPERR) ||
                                                (info.si_signo == SIGBUS && info.si_code == BUS_ADRERR)))
        core->fault_address = (uintptr_t)info.si_addr;
}

static void take_process(struct gh_core *core, const uint8_t *data, size_t bytes) {
    struct process_note process;
    if (bytes < sizeof process)
        return;
    memcpy(&process, data, sizeof process);
    core->facts.pid = process.pid;
    core->parent_pid = process.parent;
    memcpy(core->name, process.name, sizeof process.name);
    memcpy(core->command, process.arguments, sizeof process.arguments);
    for (size_t length = strlen(core->command); length > 0 && core->command[length - 1] == ' ';)
        core->command[--length] = '\0';
}

static void take_auxiliary_vector(struct gh_core *core, const uint8_t *data, size_t bytes) {
    uint64_t pair[2];
    for (size_t at = 0; at + sizeof pair <= bytes; at += sizeof pair) {
        memcpy(pair, data + at, sizeof pair);
        if (pair[0] == AT_RANDOM)
            core->first_stack = pair[1];
        else if (pair[0] == AT_ENTRY)
            core->program = pair[1];
        else if (pair[0] == AT_SYSINFO_EHDR)
            core->vdso = pair[1];
    }
}

/* A count, the unit of offsets, three words for each mapping, and then their paths. */
static void take_files(struct parser *parser, const uint8_t *data, size_t bytes) {
    uint64_t head[2], entry[3];
    if (parser->file_note || bytes < sizeof head)
        return;
    memcpy(head, data, sizeof head);
    if (head[0] > (bytes - sizeof head) / sizeof entry)
        return;
    parser->file_note = xmemdup(data, bytes, bytes + 1);
    parser->listed = xcalloc(head[0] + 1, sizeof *parser->listed);
    size_t path_at = sizeof head + head[0] * sizeof entry, index = 0;
    for (; index < head[0] && path_at < bytes; index++) {
        const char *path = (const char *)parser->file_note + path_at;
        path_at += strlen(path) + 1;
        memcpy(entry, data + sizeof head + index * sizeof entry, sizeof entry);
        if (entry[0] < entry[1] && entry[1] <= HIGHEST_ADDRESS)
            parser->listed[parser->listed_count++] =
                (struct listed_file){entry[0], entry[1], entry[2] * head[1], path};
    }
    parser->core->lists_files = index == head[0];
}

static void take_note(struct parser *parser, uint32_t type, const uint8_t *data, size_t bytes) {
    struct gh_core_facts *facts = &parser->core->facts;
    switch (type) {
    case NT_PRSTATUS:
        take_status(parser, data, bytes);
        break;
    case NT_PRPSINFO:
        take_process(parser->core, data, bytes);
        break;
    case NT_SIGINFO:
        take_signal(parser->core, data, bytes);
        break;
    case NT_AUXV:
        take_auxiliary_vector(parser->core, data, bytes);
        break;
    case NT_FILE:
        take_files(parser, data, bytes);
        break;
    case NT_ARM_TLS:
        if (facts->thread_count > 0 && bytes >= sizeof(uint64_t))
            memcpy(&facts->threads[facts->thread_count - 1].thread_pointer, data, sizeof(uint64_t));
        break;
    case NT_FPREGSET:
    case NT_X86_XSTATE:
    case NT_ARM_SVE:
        add_words(parser, data, bytes / sizeof(uint64_t));
        break;
    default:
        break;
    }
}

/* Takes the notes that are whole. False if those are not all. */
static bool take_notes(struct parser *parser, const uint8_t *data, size_t bytes) {
    size_t at = 0;
    for (Elf64_Nhdr note; at + sizeof note <= bytes;) {
        memcpy(&note, data + at, sizeof note);
        size_t name_at = at + sizeof note, content_at = name_at + gh_align_up(note.n_namesz, 4);
        if (content_at + note.n_descsz > bytes || note.n_namesz == 0)
            return false;
        const char *name = (const char *)data + name_at;
        if ((note.n_namesz == sizeof "CORE" && memcmp(name, "CORE", sizeof "CORE") == 0) ||
            (note.n_namesz == sizeof "LINUX" && memcmp(name, "LINUX", sizeof "LINUX") == 0))
            take_note(parser, note.n_type, data + content_at, note.n_descsz);
        at = content_at + gh_align_up(note.n_descsz, 4);
    }
    return at >= bytes;
}

static void read_notes(struct parser *parser) {
    struct gh_core *core = parser->core;
    uint64_t allowed_bytes = GH_MIN(core->bytes, (uint64_t)MAX_NOTE_BYTES);
    for (size_t i = 0; i < parser->note_count; i++) {
        const Elf64_Phdr *segment = &parser->notes[i];
        uint64_t bytes = GH_MIN(GH_MIN(segment->p_filesz, gh_minus_or_zero(core->bytes, segment->p_offset)),
                                allowed_bytes);
        allowed_bytes -= bytes;
        uint8_t *data = xmalloc(bytes + 1);
        if (!gh_core_pread(core, segment->p_offset, data, bytes) || !take_notes(parser, data, bytes) ||
            bytes < segment->p_filesz)
            core->facts.lacks_threads = true;
        free(data);
    }
    core->facts.lacks_threads |= core->facts.thread_count == 0 || core->is_foreign;
}

/* ---- Segments ---- */

static bool take_header(struct parser *parser, const Elf64_Phdr *header) {
    struct gh_core *core = parser->core;
    if ((header->p_type == PT_NOTE || header->p_type == PT_LOAD) && header->p_filesz > 0) {
        if (header->p_offset > HIGHEST_ADDRESS || header->p_filesz > HIGHEST_ADDRESS)
            return false;
        *GH_APPEND(parser->contents, parser->content_count, parser->content_capacity) =
            (struct content){header->p_offset, header->p_offset + header->p_filesz, header->p_align};
    }
    if (header->p_type == PT_NOTE)
        *GH_APPEND(parser->notes, parser->note_count, parser->note_capacity) = *header;
    if (header->p_type != PT_LOAD || header->p_memsz == 0 || header->p_vaddr >= HIGHEST_ADDRESS)
        return true;
    if (header->p_memsz > HIGHEST_ADDRESS - header->p_vaddr || header->p_filesz > header->p_memsz ||
        header->p_offset > HIGHEST_ADDRESS)
        return false;
    *GH_APPEND(core->segments, core->segment_count, core->segment_capacity) =
        (struct gh_core_segment){.start = header->p_vaddr,
                                 .end = header->p_vaddr + header->p_memsz,
                                 .offset = header->p_offset,
                                 .dumped_bytes = header->p_filesz,
                                 .flags = header->p_flags};
    return true;
}

/* Writers put one segment straight after another. A wrong offset or length would give other bytes than the
 * process had, or pass for memory that was never written, and blocks would then seem lost. */
static bool are_back_to_back(struct content *contents, size_t count) {
    enum { LEAST_PAGE_BYTES = 4096 };
    if (count > 0)
        qsort(contents, count, sizeof *contents, by_address);
    for (size_t i = 1; i < count; i++) {
        const struct content *before = &contents[i - 1], *next = &contents[i];
        if (next->start < before->end ||
            (next->start - before->end >= GH_MAX(next->alignment, (uint64_t)LEAST_PAGE_BYTES)))
            return false;
    }
    return true;
}

#define DAMAGED_SEGMENTS "its list of segments is damaged; copy the file again"

/* A count above 65,534 is in a section header at the end, which a truncated core lacks. The list then ends
 * where the first content starts. */
static const char *read_headers(struct parser *parser, const Elf64_Ehdr *file) {
    struct gh_core *core = parser->core;
    uint64_t count = file->e_phnum;
    Elf64_Shdr section;
    if (count == PN_XNUM)
        count = file->e_shoff && gh_core_pread(core, file->e_shoff, &section, sizeof section)
                    ? section.sh_info
                    : UINT64_MAX;
    if (file->e_phentsize != sizeof(Elf64_Phdr) || count == 0)
        return DAMAGED_SEGMENTS;
    bool is_counted = count != UINT64_MAX;
    Elf64_Phdr headers[HEADERS_PER_READ] = {0};
    for (uint64_t index = 0; index < count; index++) {
        if (index % HEADERS_PER_READ == 0 &&
            !gh_core_pread(core, file->e_phoff + index * sizeof *headers, headers,
                           GH_MIN(count - index, (uint64_t)HEADERS_PER_READ) * sizeof *headers))
            return "it is truncated within its list of segments, so nothing can be read from it; raise "
                   "`ulimit -c` or the limit of whatever stored it";
        const Elf64_Phdr *header = &headers[index % HEADERS_PER_READ];
        if (!take_header(parser, header))
            return DAMAGED_SEGMENTS;
        if (!is_counted && header->p_filesz > 0 && header->p_offset > file->e_phoff)
            count = GH_MIN(count, (header->p_offset - file->e_phoff) / sizeof *headers);
    }
    if (core->segment_count == 0 || !are_back_to_back(parser->contents, parser->content_count))
        return DAMAGED_SEGMENTS;
    qsort(core->segments, core->segment_count, sizeof *core->segments, by_address);
    for (size_t i = 1; i < core->segment_count; i++)
        if (core->segments[i].start < core->segments[i - 1].end)
            return DAMAGED_SEGMENTS;
    return NULL;
}

/* ---- Files ---- */

static size_t file_for(struct gh_core *core, const struct listed_file *listed,
                       const struct listed_file *last) {
    static const char deleted[] = " (deleted)";
    /* A small file has several mappings of its first page, one after another. */
    if (!last || strcmp(last->path, listed->path) != 0 || (listed->offset == 0 && last->offset != 0)) {
        size_t length = strlen(listed->path), suffix = sizeof deleted - 1;
        bool is_deleted = length > suffix && strcmp(listed->path + length - suffix, deleted) == 0;
        *GH_APPEND(core->files, core->file_count, core->file_capacity) =
            (struct gh_core_file){.path = xstrndup(listed->path, is_deleted ? length - suffix : length),
                                  .is_deleted = is_deleted,
                                  .header_address = listed->offset == 0 ? listed->start : 0};
    }
    return core->file_count;
}

/* gcore has no segment for a mapping that it leaves out. */
static void attach_files(struct parser *parser) {
    struct gh_core *core = parser->core;
    size_t dumped_count = core->segment_count, next = 0;
    const struct listed_file *last = NULL;
    if (parser->listed_count == 0)
        return;
    qsort(parser->listed, parser->listed_count, sizeof *parser->listed, by_address);
    for (const struct listed_file *listed = parser->listed; listed < parser->listed + parser->listed_count;
         listed++) {
        if (last && listed->start < last->end)
            continue;
        size_t file = file_for(core, listed, last);
        last = listed;
        while (next < dumped_count && core->segments[next].end <= listed->start)
            next++;
        if (next == dumped_count || core->segments[next].start >= listed->end)
            *GH_APPEND(core->segments, core->segment_count, core->segment_capacity) =
                (struct gh_core_segment){.start = listed->start,
                                         .end = listed->end,
                                         .file_offset = listed->offset,
                                         .file = file,
                                         .flags = PF_R,
                                         .is_omitted = true};
        for (size_t i = next; i < dumped_count && core->segments[i].start < listed->end; i++) {
            core->segments[i].file = file;
            core->segments[i].file_offset = listed->offset + (core->segments[i].start - listed->start);
        }
    }
    qsort(core->segments, core->segment_count, sizeof *core->segments, by_address);
}

char *gh_core_parse(struct gh_core *core) {
    Elf64_Ehdr file = {0};
    if (!gh_core_pread(core, 0, &file, GH_MIN(core->bytes, sizeof file)) ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
        return xstrdup("it is not a core file");
    if (core->bytes < sizeof file)
        return xstrdup("it is truncated within its header, so nothing can be read from it");
    if (file.e_ident[EI_CLASS] != ELFCLASS64 || file.e_ident[EI_DATA] != ELFDATA2LSB)
        return xstrdup("it is of a 32-bit or big-endian machine, on which glassheap does not run");
    if (file.e_type != ET_CORE)
        return xstrdup("it is a program or a library, and not a core file");
    core->is_foreign = file.e_machine != OWN_MACHINE;
    /* The kernel names no sections. */
    core->facts.is_from_gcore = file.e_shstrndx != SHN_UNDEF;
    struct parser parser = {.core = core};
    const char *problem = read_headers(&parser, &file);
    if (!problem) {
        read_notes(&parser);
        attach_files(&parser);
    }
    free(parser.notes);
    free(parser.contents);
    free(parser.file_note);
    free(parser.listed);
    return problem ? xstrdup(problem) : NULL;
}
