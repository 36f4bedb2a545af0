#include "cli/symbols/python_source.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static const char text[] = /*  1 */ "class Shop(Base,\n"
                                    /*  2 */ "Other):  # def not_this():\n"
                                    /*  3 */ "    '''\n"
                                    /*  4 */ "class NorThis:\n"
                                    /*  5 */ "    \\''' '''\n"
                                    /*  6 */ "    @cached(key=')',\n"
                                    /*  7 */ "            more=lambda: 1)\n"
                                    /*  8 */ "    @other\n"
                                    /*  9 */ "    async def load(self, make=lambda: 2):\r\n"
                                    /* 10 */ "# a comment ends nothing\r\n"
                                    /* 11 */ "\r\n"
                                    /* 12 */ "        total = 1 + \\\r\n"
                                    /* 13 */ "2\n"
                                    /* 14 */ "        def inner(): return [x for x in y]\n"
                                    /* 15 */ "        return lambda: 3\n"
                                    /* 16 */ "def größe():\n"
                                    /* 17 */ "\tif x:\n"
                                    /* 18 */ "\t\tclass Local: pass\n"
                                    /* 19 */ "define = lambda: 4";

static void test_qualified_names(void **state) {
    (void)state;
    static const struct {
        const char *name;
        uint32_t line;
        const char *qualified;
    } cases[] = {{"<module>", 1, NULL},
                 {"Shop", 1, NULL},
                 {"load", 6, "Shop.load"},
                 {"<lambda>", 7, "Shop.<lambda>"},
                 {"<lambda>", 9, "Shop.<lambda>"},
                 {"inner", 14, "Shop.load.<locals>.inner"},
                 {"<listcomp>", 14, "Shop.load.<locals>.inner.<locals>.<listcomp>"},
                 {"<lambda>", 15, "Shop.load.<locals>.<lambda>"},
                 {"Local", 18, "größe.<locals>.Local"},
                 {"<lambda>", 19, NULL},
                 /* As after an edit of the file. */
                 {"load", 9, NULL},
                 {"store", 6, NULL}};
    struct gh_python_source *source = gh_python_source_parse(text);
    for (size_t i = 0; i < GH_COUNT_OF(cases); i++) {
        char *qualified = gh_python_source_qualify(source, cases[i].name, cases[i].line);
        assert_string_equal(qualified ? qualified : "", cases[i].qualified ? cases[i].qualified : "");
        free(qualified);
    }
    gh_python_source_free(source);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_qualified_names)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
