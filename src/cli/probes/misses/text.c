/* The miss curve and its sites in words. */
#include "cli/common/files.h"
#include "cli/common/json.h"
#include "cli/common/message.h"
#include "cli/common/words.h"
#include "cli/probes/misses/misses.h"

enum { BAR_COLUMNS = 40, SITE_COLUMNS = 110, SITES_SHOWN = 12 };

static double real_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static struct gh_words percent_words(double ratio) {
    struct gh_words words = {"<0.01%"};
    if (ratio == 0 || ratio >= 0.00005)
        snprintf(words.text, sizeof words.text, "%.*f%%", ratio < 0.1 ? 2 : 1, 100 * GH_MIN(ratio, 1));
    return words;
}

/* "90% of accesses hit in 24 KiB, 99% in 1.5 MiB". A size is named once, with the most that it reaches. */
static void print_headline(FILE *out, const json_t *misses) {
    const json_t *goals = json_object_get(misses, "cache_for"), *steps = json_object_get(misses, "steps");
    size_t named = 0;
    fputs("Cache misses: ", out);
    for (size_t i = 0; i < json_array_size(goals); i++) {
        const json_t *goal = json_array_get(goals, i);
        uint64_t bytes = gh_number_at(goal, "cache_bytes");
        if (bytes == 0 || bytes == gh_number_at(json_array_get(goals, i + 1), "cache_bytes"))
            continue;
        fprintf(out, named++ == 0 ? "%g%% of accesses hit in %s" : ", %g%% in %s",
                100 * real_at(goal, "hit_ratio"), gh_size_words(bytes).text);
    }
    const json_t *last = json_array_get(steps, json_array_size(steps) - 1);
    fprintf(out, "%s\n", named == 0 ? "no cache is large enough for 90% of accesses to hit" : "");
    fprintf(out,
            "  From %s on, only first touches miss: %s of %s accesses. The cache is LRU, with lines of 64 "
            "bytes.\n",
            gh_size_words(gh_number_at(last, "cache_bytes")).text,
            percent_words(real_at(last, "miss_ratio")).text,
            gh_count_words(gh_number_at(misses, "accesses")).text);
}

static void print_curve(FILE *out, const json_t *curve) {
    double most = real_at(json_array_get(curve, 0), "miss_ratio");
    double least = real_at(json_array_get(curve, json_array_size(curve) - 1), "miss_ratio");
    fprintf(out, "\n  %9s %8s\n", "cache", "misses");
    for (size_t i = 0; i < json_array_size(curve); i++) {
        const json_t *point = json_array_get(curve, i);
        double ratio = real_at(point, "miss_ratio");
        int columns = ratio > 0 && ratio <= most ? (int)((double)BAR_COLUMNS * ratio / most + 0.5) : 0;
        fprintf(out, "  %9s %8s%s%.*s\n", gh_size_words(gh_number_at(point, "cache_bytes")).text,
                percent_words(ratio).text, columns > 0 ? "  " : "", columns,
                "########################################");
        if (ratio <= least)
            break;
    }
}

static uint64_t site_misses(const json_t *site, size_t point) {
    return (uint64_t)json_integer_value(json_array_get(json_object_get(site, "misses"), point));
}

static void print_sites(FILE *out, const json_t *sites) {
    size_t count = json_array_size(sites);
    if (count == 0)
        return;
    fprintf(out, "\n  %9s %9s %28s\n  %9s %9s", "", "", "misses in a cache of", "accesses", "touched");
    for (size_t i = 0; i < GH_SHOWN_CACHES; i++)
        fprintf(out, " %9s", gh_size_words(gh_cache_step_bytes(gh_shown_cache(i) * GH_OCTAVE_STEPS)).text);
    fputs("  allocated at\n", out);
    for (size_t n = 0; n < GH_MIN(count, (size_t)SITES_SHOWN); n++) {
        const json_t *site = json_array_get(sites, n);
        const char *name = json_string_value(json_object_get(site, "name"));
        fprintf(out, "  %9s %9s", gh_count_words(gh_number_at(site, "accesses")).text,
                gh_size_words(gh_number_at(site, "touched_bytes")).text);
        for (size_t i = 0; i < GH_SHOWN_CACHES; i++)
            fprintf(out, " %9s", gh_count_words(site_misses(site, gh_shown_cache(i))).text);
        char *safe = gh_clipped_text(name != NULL ? name : "", SITE_COLUMNS);
        fprintf(out, "  %s\n", safe);
        free(safe);
    }
    if (count > SITES_SHOWN)
        fputs("  The JSON and the page have more sites.\n", out);
}

void gh_print_misses(FILE *out, const json_t *working_set) {
    const json_t *misses = json_object_get(working_set, "misses");
    if (!json_is_object(misses))
        return;
    print_headline(out, misses);
    print_curve(out, json_object_get(working_set, "miss_curve"));
    print_sites(out, json_object_get(misses, "sites"));
}

int gh_print_handed_over_misses(int pid) {
    size_t length = 0;
    char *content = gh_read_file(&length, "/proc/self/fd/0");
    const uint64_t stamp = GH_MISSES_STAMP;
    const struct gh_miss_books *books = content != NULL && length >= sizeof stamp + gh_miss_books_bytes(0)
                                            ? (const void *)(content + sizeof stamp)
                                            : NULL;
    if (books == NULL || memcmp(content, &stamp, sizeof stamp) != 0 ||
        length != sizeof stamp + gh_miss_books_bytes(books->site_count)) {
        free(content);
        return gh_fail("standard input has no miss curve from this version of libglassheap");
    }
    struct gh_symbols *symbols = gh_symbols_open(false);
    gh_symbols_spare_libc(symbols);
    json_t *working_set = json_object(), *sites = gh_miss_sites_json(symbols, books, pid);
    gh_add_misses(working_set, &books->curve, sites);
    printf("==%d== ", pid);
    gh_print_misses(stdout, working_set);
    json_decref(sites);
    json_decref(working_set);
    gh_symbols_close(symbols);
    free(content);
    return GH_EXIT_OK;
}
