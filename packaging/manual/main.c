/* gh_manual TEMPLATE OUTPUT: copies the template, with each marker replaced by what it stands for. */
#include "manual.h"

#include <errno.h>

static void write_version(FILE *out) {
    (void)fputs(GH_VERSION, out);
}

static void write_date(FILE *out) {
    (void)fputs(GH_MANUAL_DATE, out);
}

static const struct marker {
    const char *text;
    void (*write)(FILE *out);
} markers[] = {
    {"@VERSION@", write_version},
    {"@DATE@", write_date},
    {"@ROFF_COMMANDS@\n", gh_write_roff_commands},
    {"@ROFF_OPTIONS@\n", gh_write_roff_options},
    {"@MARKDOWN_COMMANDS@\n", gh_write_markdown_commands},
    {"@BASH_COMMANDS@\n", gh_write_bash_commands},
};

char *gh_next_line(const char **text) {
    if (*text == NULL || **text == '\0')
        return NULL;
    size_t length = strcspn(*text, "\n");
    char *line = xstrndup(*text, length);
    *text += length + strspn(*text + length, "\n");
    return line;
}

/* Writes the marker or the character that starts the text, and gives its length. */
static size_t expand_next(FILE *out, const char *text) {
    for (size_t i = 0; i < GH_COUNT_OF(markers); i++) {
        size_t length = strlen(markers[i].text);
        if (strncmp(text, markers[i].text, length) == 0) {
            markers[i].write(out);
            return length;
        }
    }
    (void)fputc(*text, out);
    return 1;
}

static bool expand(const char *template, const char *path) {
    FILE *out = fopen(path, "we");
    if (out == NULL)
        return false;
    while (*template != '\0')
        template += expand_next(out, template);
    bool failed = ferror(out) != 0;
    return fclose(out) == 0 && !failed;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return gh_fail("usage: gh_manual TEMPLATE OUTPUT");
    char *template = gh_read_file(NULL, "%s", argv[1]);
    if (template == NULL)
        return gh_fail("cannot read %s: %s", argv[1], strerror(errno));
    int status =
        expand(template, argv[2]) ? GH_EXIT_OK : gh_fail("cannot write %s: %s", argv[2], strerror(errno));
    free(template);
    return status;
}
