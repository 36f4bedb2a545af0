/* Which frame a site is named after, and how names and figures are written. */
#include "cli/outputs/report/text.h"
#include "cli/symbols/names.h"
#include "cli/symbols/ranges.h"

#include <setjmp.h>

#include <cmocka.h>

static void assert_text_and_free(char *text, const char *expected) {
    assert_string_equal(text, expected);
    free(text);
}

static bool is_passed_over(struct gh_frame frame) {
    const struct gh_frame caller = {.function = "main"}, *frames[] = {&frame, &caller};
    return gh_find_own_frame(frames, 2) == 1;
}

static void helpers_are_passed_over(void **state) {
    (void)state;
    static const char *const helpers[] = {"xmalloc",
                                          "xstrdup",
                                          "ztrymalloc_usable_internal",
                                          "_PyMem_RawCalloc",
                                          "sqlite3MemMalloc",
                                          "Perl_safesysmalloc",
                                          "luaM_realloc_",
                                          "l_alloc",
                                          "ngx_palloc",
                                          "CRYPTO_zalloc",
                                          "g_malloc0",
                                          "mem_alloc",
                                          "operator new[]",
                                          "Node::operator new",
                                          "Pool<int>::allocate",
                                          "std::vector<int>::push_back",
                                          "__gnu_cxx::new_allocator<char>::allocate",
                                          "alloc::raw_vec::finish_grow",
                                          "<alloc::string::String as core::clone::Clone>::clone",
                                          "<T as alloc::string::ToString>::to_string"};
    for (size_t i = 0; i < GH_COUNT_OF(helpers); i++)
        if (!is_passed_over((struct gh_frame){.function = helpers[i]}))
            fail_msg("%s was taken for the program's own", helpers[i]);
    assert_true(is_passed_over((struct gh_frame){.function = "getline", .module = "/lib/libc.so.6"}));
    assert_true(is_passed_over((struct gh_frame){.module = "/lib/libcurl.so.4"}));
    assert_true(is_passed_over((struct gh_frame){.module = "/usr/lib/libstdc++.so.6.0.30"}));
    assert_true(is_passed_over((struct gh_frame){.function = "f", .file = "/usr/include/c++/12/bits/a.h"}));
}

static void own_functions_are_kept(void **state) {
    (void)state;
    static const char *const own[] = {"session_new",
                                      "session_alloc",
                                      "small_alloc",
                                      "allocate_buffers",
                                      "alloc_node",
                                      "preallocate",
                                      "prealloc_pages",
                                      "stdin_reader",
                                      "MallocCache::fill",
                                      "Cache<xmalloc>::fill",
                                      "Cache<std::string>::add",
                                      "core::Engine::load",
                                      "<app::Cache as core::default::Default>::default"};
    for (size_t i = 0; i < GH_COUNT_OF(own); i++)
        if (is_passed_over((struct gh_frame){.function = own[i], .module = "/bin/app", .file = "app.cc"}))
            fail_msg("%s was taken for a helper", own[i]);
    assert_false(is_passed_over((struct gh_frame){.module = "/opt/shop/libcart.so"}));
    assert_false(is_passed_over((struct gh_frame){.module = "/usr/lib/nginx/modules/cart.so"}));
}

static void a_stack_of_helpers_keeps_its_innermost(void **state) {
    (void)state;
    const struct gh_frame inner = {.function = "setlocale", .module = "libc.so.6"},
                          entry = {.function = "_start"};
    const struct gh_frame *frames[] = {&inner, &inner, &entry};
    assert_int_equal(gh_find_own_frame(frames, 3), 0);
    assert_int_equal(gh_find_own_frame(NULL, 0), 0);
}

static void what_started_a_jvms_code_names_no_site(void **state) {
    (void)state;
    const struct gh_frame map = {.function = "Java_sun_nio_ch_FileChannelImpl_map0", .module = "libnio.so"},
                          unnamed = {.language = "java", .address = 0x7000},
                          stub = {.function = "Interpreter", .language = "java", .address = 0x8000},
                          starter = {.function = "JavaCalls::call_helper", .module = "libjvm.so"},
                          jdk = {.function = "java.nio.Files.read", .language = "java", .address = 0x9000},
                          own = {.function = "shop.Index.open", .language = "java", .address = 0xa000};
    const struct gh_frame *frames[] = {&map, &unnamed, &stub, &starter, &jdk, &own};
    assert_int_equal(gh_find_own_frame(frames, 4), 0);
    assert_int_equal(gh_find_own_frame(frames, 5), 4);
    assert_int_equal(gh_find_own_frame(frames, 6), 5);
}

static void symbols_are_demangled(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"_ZN4shop5Cache4fillEi", "shop::Cache::fill"},
                                           {"_ZN4shop5Cache4fillEi.cold", "shop::Cache::fill"},
                                           {"_Znwm", "operator new"},
                                           {"_ZN3app4load17h0123456789abcdefE", "app::load"},
                                           {"_ZN3app4load17h0123456789abcdefE.llvm.42", "app::load"},
                                           {"_RNvCs1234_3app4load", "app::load"},
                                           {"parse.constprop.0.isra.0", "parse"},
                                           {"fopen@@GLIBC_2.2.5", "fopen"},
                                           {"main.coldStart", "main.coldStart"},
                                           {"_Zebra", "_Zebra"}};
    for (size_t i = 0; i < GH_COUNT_OF(cases); i++)
        assert_text_and_free(gh_name_of_symbol(cases[i][0]), cases[i][1]);
}

static void places_are_short_and_safe(void **state) {
    (void)state;
    assert_text_and_free(
        gh_frame_place(&(struct gh_frame){.function = "f\033[2J", .file = "/a/\xff.c", .line = 3}),
        "f\\x1b[2J (\\xff.c:3)");
    assert_text_and_free(gh_frame_place(&(struct gh_frame){.module = "/bin/app", .address = 0x1a2}),
                         "app+0x1a2");
    assert_text_and_free(gh_frame_place(&(struct gh_frame){.address = 0x7f00}), "0x7f00");
    const char *name = "Table<std::pair<unsigned long, unsigned long>, std::allocator<int> >::add<int>";
    assert_text_and_free(gh_frame_place(&(struct gh_frame){.function = name}), "Table<...>::add<...>");
}

static void json_text_is_always_valid(void **state) {
    (void)state;
    json_t *text = gh_json_text("\xc3\xa9 \xff \xed\xa0\x80 \xf0\x9f\x99\x82 \xe2\x82");
    assert_string_equal(json_string_value(text), "\u00e9 \ufffd \ufffd\ufffd\ufffd \U0001f642 \ufffd\ufffd");
    json_decref(text);
}

static void figures_round_at_their_edges(void **state) {
    (void)state;
    assert_string_equal(gh_count_words(9999).text, "9999");
    assert_string_equal(gh_count_words(999499).text, "999 k");
    assert_string_equal(gh_count_words(999500).text, "1.0 M");
    assert_string_equal(gh_count_words(GH_UNMEASURED).text, "-");
    assert_string_equal(gh_count_of_words(1, "block").text, "1 block");
    assert_string_equal(gh_share_words(1, 1000).text, "<1%");
    assert_string_equal(gh_share_words(11, 10).text, "100%");
    assert_string_equal(gh_share_words(1, 0).text, "-");
}

static void overlapping_ranges_give_the_innermost(void **state) {
    (void)state;
    struct gh_address_ranges ranges = {0};
    gh_address_ranges_add(&ranges, 0, 5000, 9);
    gh_address_ranges_add(&ranges, 200, 300, 2);
    gh_address_ranges_add(&ranges, 100, 1000, 1);
    gh_address_ranges_sort(&ranges);
    assert_null(gh_address_ranges_find(&ranges, 99));
    assert_int_equal(gh_address_ranges_find(&ranges, 299)->value, 2);
    assert_int_equal(gh_address_ranges_find(&ranges, 300)->value, 1);
    assert_null(gh_address_ranges_find(&ranges, 1000));
    free(ranges.items);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(helpers_are_passed_over),
                                       cmocka_unit_test(own_functions_are_kept),
                                       cmocka_unit_test(a_stack_of_helpers_keeps_its_innermost),
                                       cmocka_unit_test(what_started_a_jvms_code_names_no_site),
                                       cmocka_unit_test(symbols_are_demangled),
                                       cmocka_unit_test(places_are_short_and_safe),
                                       cmocka_unit_test(json_text_is_always_valid),
                                       cmocka_unit_test(figures_round_at_their_edges),
                                       cmocka_unit_test(overlapping_ranges_give_the_innermost)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
