/* The text exports, on views made up to hold what real programs rarely do. */
#include "cli/commands/command.h"
#include "cli/outputs/export/export.h"

#include <setjmp.h>

#include <cmocka.h>

enum { SITES = 30 };

static struct gh_snapshot snapshot = {.pid = 7, .name = "app", .profile.sample_bytes = 1};
static struct gh_frame frames[SITES];
static const struct gh_frame *stacks[SITES][2];
static struct gh_view_site sites[SITES];

/* Site i has 100 times i + 1 bytes, and is called from main. A NULL name is a dropped stack. */
static struct gh_view view_of(const char *const *names, size_t count) {
    static const struct gh_frame caller = {.function = "main"};
    for (size_t i = 0; i < count; i++) {
        frames[i] = (struct gh_frame){.function = names[i]};
        stacks[i][0] = &frames[i];
        stacks[i][1] = &caller;
        sites[i] = (struct gh_view_site){.totals = {.live_bytes = 100 * (i + 1),
                                                    .allocated_bytes = 1,
                                                    .cold_bytes = i == 0 ? 5 : GH_UNMEASURED,
                                                    .pinned_bytes = GH_UNMEASURED},
                                         .frames = stacks[i],
                                         .frame_count = names[i] ? 2 : 0};
    }
    return (struct gh_view){.snapshot = &snapshot, .sites = sites, .site_count = count};
}

static char *metrics_of(struct gh_view view) {
    const struct gh_view *views[] = {&view};
    struct gh_bytes text = {0};
    gh_encode_metrics(&text, views, 1);
    gh_bytes_add(&text, "", 1);
    return text.data;
}

static size_t occurrences(const char *text, const char *wanted) {
    size_t count = 0;
    for (; (text = strstr(text, wanted)); text++)
        count++;
    return count;
}

static void assert_folded(struct gh_view view, const char *weight, int status, const char *expected) {
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    assert_int_equal(gh_export_folded_by(&view, weight, out), status);
    assert_int_equal(fclose(out), 0);
    assert_string_equal(text, expected);
    free(text);
}

static void folded_stacks_merge_and_keep_their_shape(void **state) {
    (void)state;
    static const char *const names[] = {"parse", "Box<[u8; 4]>::new\n", NULL, "parse"};
    struct gh_view view = view_of(names, GH_COUNT_OF(names));
    assert_folded(view, "live", GH_EXIT_OK,
                  "main;parse 500\n[no stack] 300\nmain;Box<[u8, 4]>::new\\x0a 200\n");
    assert_folded(view, " Cold", GH_EXIT_OK, "main;parse 5\n");
    assert_folded(view, "pinned", GH_EXIT_FAILURE, "");
    assert_folded(view, "size", GH_EXIT_USAGE, "");
}

static void functions_past_the_limit_are_summed(void **state) {
    (void)state;
    char texts[SITES][8];
    const char *names[SITES];
    for (size_t i = 0; i < SITES; i++) {
        gh_format(texts[i], sizeof texts[i], "f%zu", i);
        names[i] = texts[i];
    }
    char *text = metrics_of(view_of(names, SITES));
    assert_int_equal(occurrences(text, "\nglassheap_site_live_bytes{"), 21);
    assert_non_null(strstr(text, "site_live_bytes{pid=\"7\",process=\"app\",function=\"f10\"} 1100\n"));
    assert_non_null(strstr(text, "site_live_bytes{pid=\"7\",process=\"app\",function=\"[others]\"} 5500\n"));
    assert_int_equal(occurrences(text, "\nglassheap_site_allocated_bytes_total{"), 20);
    assert_null(strstr(text, "site_pinned_bytes"));
    free(text);
}

static void labels_are_escaped_and_cut_between_characters(void **state) {
    (void)state;
    char long_names[2][300] = {0};
    for (size_t i = 0; i < 2; i++) {
        for (size_t at = 0; at < 250; at += 2)
            gh_format(long_names[i] + at, 4, "\xc3\xa9%zu", i);
    }
    const char *names[] = {long_names[0], long_names[1], "operator\"\"_kb\n\xff"};
    char *text = metrics_of(view_of(names, GH_COUNT_OF(names)));
    assert_non_null(strstr(text, "\xc3\xa9...\"} 300\n"));
    assert_non_null(strstr(text, "function=\"operator\\\"\\\"_kb\\\\x0a\\\\xff\"} 300\n"));
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(folded_stacks_merge_and_keep_their_shape),
                                       cmocka_unit_test(functions_past_the_limit_are_summed),
                                       cmocka_unit_test(labels_are_escaped_and_cut_between_characters)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
