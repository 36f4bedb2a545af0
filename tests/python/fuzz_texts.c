/* The two things of Python's that are parsed: a table of lines, and a source file. */
#include "cli/common/memory.h"
#include "cli/symbols/python_source.h"
#include "profile/python_lines.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (unsigned minor = 9; minor <= 11; minor++) {
        struct gh_cursor table = {data, data + size, false};
        gh_python_line(minor, &table, 1, (int64_t)size * 4);
        if (table.next < data || table.next > data + size)
            abort();
    }
    char *text = xmemdup(data, size, size + 1);
    struct gh_python_source *source = gh_python_source_parse(text);
    for (uint32_t line = 0; line < 8; line++) {
        free(gh_python_source_qualify(source, "f", line));
        free(gh_python_source_qualify(source, "<lambda>", line));
    }
    gh_python_source_free(source);
    free(text);
    return 0;
}
