#include "cli/launch/request.h"

/* Lists are words with a space on either side. */
static const char take_a_value[] =
    " -o -x -I -L -D -U -B -F -T -u -e -z -A -MF -MT -MQ -MJ -include -imacros -isystem -idirafter -iquote "
    "-iprefix -iwithprefix -iwithprefixbefore -isysroot -imultilib -include-pch -Xlinker -Xassembler "
    "-Xpreprocessor -Xclang -mllvm --param -target -arch -aux-info -dumpbase -dumpbase-ext -dumpdir -specs "
    "-wrapper --sysroot --output --config -serialize-diagnostics --serialize-diagnostics ";
static const char stop_before_linking[] =
    " -c -S -E -M -MM -fsyntax-only --compile --preprocess --precompile "
    "--analyze -emit-ast ";
static const char header_suffixes[] = " .h .hh .hpp .hxx .h++ .H ";
static const char cxx_suffixes[] = " .cc .cp .cxx .cpp .CPP .c++ .C .hh .hpp .hxx .h++ .H ";
/* With these, a header of ours that holds assembly would show in the output, or would not compile. */
static const char refuse_prelude[] =
    " -S -E -M -MM --preprocess -masm=intel -fmodules -fmodules-ts -traditional-cpp -fpreprocessed ";
/* These bring an allocator or a shadow of their own. */
static const char rival_sanitizers[] = " address kernel-address hwaddress thread memory leak dataflow scudo ";

static bool is_among(const char *word, const char *list) {
    size_t length = strlen(word);
    for (const char *at = list; length > 0 && (at = strstr(at + 1, word)) != NULL;)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static const char *after(const char *word, const char *prefix) {
    return strncmp(word, prefix, strlen(prefix)) == 0 ? word + strlen(prefix) : NULL;
}

/* Gives the flag without EfficiencySanitizer's tools, which no compiler knows now; NULL if nothing is left.
 */
static const char *take_sanitizers(const char *flag, struct gh_cc_request *request) {
    char *names = xstrdup(strchr(flag, '=') + 1), *rest = names;
    char *kept = xstrdup(flag), *first = strchr(kept, '=') + 1, *end = first;
    for (const char *name; (name = strsep(&rest, ",")) != NULL;) {
        if (is_among(name, rival_sanitizers))
            request->conflict = flag;
        if (strcmp(name, "efficiency-cache-frag") == 0)
            request->wants_fields = true;
        else if (strcmp(name, "efficiency-working-set") != 0)
            end = stpcpy(end == first ? end : stpcpy(end, ","), name);
    }
    free(names);
    if (end != first && strcmp(kept, flag) != 0)
        return kept;
    const char *result = end == first ? NULL : flag;
    free(kept);
    return result;
}

static void note_flag(const char *flag, struct gh_cc_request *request) {
    request->is_shared |= is_among(flag, " -shared --shared ");
    request->is_static |= is_among(flag, " -static --static -static-pie ");
    request->links_partly |= is_among(flag, " -r -Wl,-r -Wl,--relocatable ");
    request->wants_assembly |= strcmp(flag, "-S") == 0;
    request->refuses_prelude |= is_among(flag, refuse_prelude);
    request->names_linker |= after(flag, "-fuse-ld=") != NULL || after(flag, "--ld-path=") != NULL;
    if (after(flag, "-O") != NULL)
        request->optimises = strcmp(flag, "-O0") != 0;
    if (is_among(flag, " -flto -fno-lto ") || after(flag, "-flto=") != NULL)
        request->lto_flag = flag;
    if (is_among(flag, " -m32 -mx32 -m16 "))
        request->conflict = flag;
}

/* The compiler turns a header into a precompiled one, and links nothing. */
static bool is_header(const char *path, const char *language) {
    const char *suffix = strrchr(path, '.');
    if (strcmp(language, "none") != 0)
        return strstr(language, "header") != NULL;
    return suffix != NULL && is_among(suffix, header_suffixes);
}

static void note_language(const char *path, const char *language, struct gh_cc_request *request) {
    const char *dot = strrchr(path, '.'), *suffix = dot != NULL ? dot : "";
    bool by_suffix = strcmp(language, "none") == 0;
    if (by_suffix ? is_among(suffix, " .c .h ") : is_among(language, " c c-header "))
        request->has_c = true;
    else if (by_suffix ? is_among(suffix, cxx_suffixes) : is_among(language, " c++ c++-header "))
        request->has_cxx = true;
    else if (!by_suffix || is_among(suffix, " .s .S .sx "))
        request->refuses_prelude = true;
}

/* Gives whether it changed any word. */
static bool read_words(char **words, struct gh_cc_request *request) {
    const char *language = "none";
    bool stops_early = false, has_linker_input = false, changed = false;
    for (size_t i = 0; words[i] != NULL; i++) {
        const char *word = words[i];
        if (is_among(word, take_a_value) && words[i + 1] != NULL) {
            gh_add_word(&request->arguments, word);
            i++;
            language = strcmp(word, "-x") == 0 ? words[i] : language;
            word = words[i];
        } else if (word[0] != '-' || word[1] == '\0' || after(word, "-l") != NULL) {
            request->has_input = true;
            has_linker_input |= !is_header(word, language);
            note_language(word, language, request);
        } else if (after(word, "-fsanitize=") != NULL) {
            word = take_sanitizers(word, request);
            changed |= word != words[i];
        } else {
            language = after(word, "-x") != NULL ? word + 2 : language;
            stops_early |= is_among(word, stop_before_linking);
            note_flag(word, request);
        }
        if (word != NULL)
            gh_add_word(&request->arguments, word);
    }
    request->links_partly &= !stops_early;
    request->links = has_linker_input && !stops_early && !request->links_partly;
    return changed;
}

void gh_cc_read_request(char **words, struct gh_cc_request *request) {
    /* expandargv leaves its first word alone, which here is the compiler. */
    static char **expanded;
    expanded = words;
    int count = countargv(expanded);
    expandargv(&count, &expanded);
    if (read_words(expanded + 1, request))
        return;
    /* A response file may hold more than a command line can. */
    request->arguments.count = 0;
    for (size_t i = 1; words[i] != NULL; i++)
        gh_add_word(&request->arguments, words[i]);
}
