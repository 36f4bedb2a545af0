"""Which frame names a site: helpers that are found by what they do, --helper, libraries and Python."""

import json
import re
import subprocess
import sys
import urllib.request

import pytest

from reports.test_symbols import WAIT, build, live_report, site_of

THIRD_PARTY = """#include <stdlib.h>
void *volatile last;
void *tp_fetch(size_t bytes) { return last = malloc(bytes); }
void *tp_cleared(size_t bytes) { return tp_fetch(bytes); }
void *tp_node(void) { return last = malloc(7001); }
void *tp_line(size_t bytes) { return last = malloc(bytes); }
"""
SHOP = """#include <stdio.h>
#include <stdlib.h>
void *tp_cleared(size_t), *tp_node(void), *tp_line(size_t);
void glassheap_mark(const char *) __attribute__((weak));
void users(void) { tp_cleared(10001); tp_node(); }
void carts(void) { tp_cleared(20001); tp_node(); }
void images(void) { tp_cleared(40001); tp_node(); }
void read_log(void) { tp_line(3001); tp_line(6001); tp_line(13001); }
int main(int argc, char **argv) {
    users();
    if (glassheap_mark) glassheap_mark("early");
    if (argc == 1) { carts(); images(); read_log(); }
    %s
}
""" % WAIT
SEEN = {10001: "users", 20001: "carts", 40001: "images", 7001: "tp_node", 3001: "tp_line", 13001: "tp_line"}


@pytest.fixture(scope="module")
def shop(module_cli):
    build(module_cli, "gcc -g -shared -fPIC third.c -o libthird.so", THIRD_PARTY, "third.c")
    build(module_cli, "gcc -g -fPIE app.c -o app -L. -lthird -Wl,-rpath,$PWD", SHOP)
    module_cli.record("all.ghr", "./app", sample_bytes=1)
    module_cli.record("one.ghr", "./app", "one", sample_bytes=1)
    return module_cli


def names(cli, report):
    return {site["live_bytes"]: cli.own_function(site) for site in report["sites"]
            if site["live_bytes"] in SEEN}


def test_a_helper_has_several_callers_each_with_its_own_size(shop):
    assert names(shop, shop.json("report", "all.ghr", "--at", "end")) == SEEN
    assert names(shop, live_report(shop, "./app")) == SEEN
    assert names(shop, shop.json("report", "one.ghr", "--at", "end"))[10001] == "tp_fetch"


def test_every_moment_and_both_sides_of_a_diff_name_a_stack_alike(shop):
    assert names(shop, shop.json("report", "all.ghr", "--at", "early"))[10001] == "users"
    for sides in ("one.ghr@end", "all.ghr@end"), ("all.ghr@end", "one.ghr@end"):
        text = shop.text("diff", *sides)
        assert "carts (app.c:6)" in text and "users (" not in text and "tp_fetch (" not in text


@pytest.mark.parametrize("patterns", [["tp_*"], ["tp_line", "tp_nod?"], ["third.c"], ["libthird.so"],
                                      ["/*/libthird*"], ["tp_line, tp_node"],
                                      ["tp_line()", "tp_node (third.c:5)"]])
def test_helper_passes_over_functions_files_and_libraries(shop, patterns):
    flags = [word for pattern in patterns for word in ("--helper", pattern)]
    found = names(shop, shop.json("report", "all.ghr", "--at", "end", *flags))
    assert found[3001] == "read_log" and found[7001] in {"users", "carts", "images"}
    assert "read_log (app.c:8)" in shop.text("diff", "one.ghr@end", "all.ghr@end", *flags)


POOL = """#include <cstdlib>
namespace shop { template <class T> struct Pool { static void *get() { return malloc(12345); } }; }
namespace shop { struct Item; }
extern "C" void *take() { return shop::Pool<shop::Item>::get(); }
"""


@pytest.fixture(scope="module")
def pool(module_cli):
    module_cli.shell("mkdir -p whirl/vendor/util")
    build(module_cli, "g++ -g -shared -fPIC whirl/vendor/util/pool.cc -o whirl/libbuf.so.1.2", POOL,
          "whirl/vendor/util/pool.cc")
    build(module_cli, "gcc -g whirl/main.c $PWD/whirl/libbuf.so.1.2 -o whirl/main",
          "void *take(void); int main(void) { take(); }", "whirl/main.c")
    module_cli.record("pool.ghr", "whirl/main", sample_bytes=1)
    return module_cli


@pytest.mark.parametrize("pattern, name", [
    ("get", "take"), ("Pool::get", "take"), ("Pool<shop::Item>::get", "take"), ("Pool<...>::get", "take"),
    ("shop::*", "take"), ("util/pool.cc", "main"), ("./whirl/vendor/util/pool.cc", "main"),
    ("vendor/", "main"), ("vendor/*", "main"), ("libbuf.so", "main"), ("get,*whirl*", "take"),
    ("Item*", "shop::Pool<shop::Item>::get")])
def test_patterns_as_people_write_them(pool, pattern, name):
    report = pool.json("report", "pool.ghr", "--at", "end", "--helper", pattern)
    assert pool.own_function(site_of(report)) == name


def test_a_helper_does_not_hide_its_namesake_in_another_file(cli):
    build(cli, "gcc -g -c cache.c", """#include <stdlib.h>
        static void *add(void) { return malloc(12345); }
        void remember(void) { add(); }""", "cache.c")
    build(cli, "gcc -g app.c cache.o -o app; objcopy --strip-debug app bare", """#include <stdlib.h>
        static void *add(size_t bytes) { return malloc(bytes); }
        void remember(void); void users(void) { add(10001); } void carts(void) { add(20001); }
        void images(void) { add(40001); }
        int main(int argc, char **argv) { users(); if (argc == 1) { carts(); images(); remember(); } }""")
    report = cli.json("report", cli.record("all.ghr", "./app", sample_bytes=1), "--at", "end")
    assert [cli.own_function(site_of(report, size)) for size in (10001, 12345)] == ["users", "add"]
    cli.record("bare.ghr", "./bare", "one", sample_bytes=1)
    assert "add (bare)" in cli.text("report", "bare.ghr", "--at", "end")
    assert "add (bare)" not in cli.text("diff", "bare.ghr@end", "all.ghr@end")


def test_a_pattern_for_everything_leaves_the_innermost_frame(shop):
    assert names(shop, shop.json("report", "all.ghr", "--at", "end", "--helper", "*"))[10001] == "tp_fetch"


def test_serve_takes_helpers(shop):
    with shop.live("./app") as pid, subprocess.Popen(
            [shop.glassheap, "serve", str(pid), "--listen", "0", "--helper", "tp_line"],
            stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stderr.readline())[0]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            metrics = direct.open(address, timeout=60).read().decode()
        finally:
            server.terminate()
    live = dict(re.findall(r'^glassheap_site_live_bytes{.*function="(\w+)"} (\d+)', metrics, re.M))
    assert (live["read_log"], live["images"], live["tp_node"]) == ("22003", "40001", "21003")


def test_the_program_comes_before_a_library_of_the_system(cli):
    source = """#include <stdio.h>
        #include <zlib.h>
        z_stream stream;
        void open_archive(void) { inflateInit(&stream); }
        int main(void) { open_archive(); %s }""" % WAIT
    build(cli, "gcc -g app.c -o app -lz", source)
    [site] = [site for site in live_report(cli, "./app")["sites"] if "libz" in site["frames"][0]["module"]]
    assert cli.own_function(site) == "open_archive"


def test_main_does_not_name_what_a_library_does_far_below_it(cli):
    steps = "".join(f"void step{n + 1}(void) {{ step{n}(); }}\n" for n in range(12))
    build(cli, "gcc -shared -fPIC deep.c -o libdeep.so.1",
          "#include <stdlib.h>\nvoid step0(void) { static void *kept; kept = malloc(12345); }\n" + steps,
          "deep.c")
    for callee, name in ("step2", "main"), ("step12", "step0"):
        build(cli, "gcc app.c $PWD/libdeep.so.1 -o app",
              f"#include <stdio.h>\nvoid {callee}(void); int main(void) {{ {callee}(); {WAIT} }}")
        assert cli.own_function(site_of(live_report(cli, "./app"))) == name


PACKAGE = """import copy
def clone(value):
    return copy.deepcopy(value)
def main():
    kept = clone(bytearray(765432))
    print(flush=True)
    input()
"""
SERVICE = """import pack
def features():
    return pack.clone(bytearray(765432))
def handle():
    return features()
kept = handle()
print(flush=True)
input()
"""


@pytest.mark.parametrize("script, flags, place", [
    ("svc.py", [], "features (svc.py:3)"), ("svc.py", ["--helper", "features"], "handle (svc.py:5)"),
    ("bin/pack", [], "clone (pack.py:3)")])
def test_python_sites_are_named_by_the_users_own_line(cli, monkeypatch, script, flags, place):
    cli.shell("mkdir bin site-packages; printf 'import pack\\npack.main()\\n' > bin/pack")
    (cli.folder / "site-packages/pack.py").write_text(PACKAGE)
    (cli.folder / "svc.py").write_text(SERVICE)
    monkeypatch.setenv("PYTHONPATH", str(cli.folder / "site-packages"))
    with cli.live(sys.executable, "-B", script, options="sample_bytes=16k") as pid:
        site = site_of(json.loads(cli.text("report", pid, "--json", *flags)), 765432, 8)
        assert any((frame["file"] or "").endswith("/copy.py") for frame in site["frames"][:site["own_frame"]])
        own = site["frames"][site["own_frame"]]
        assert f"{own['function']} ({own['file'].split('/')[-1]}:{own['line']})" == place
        assert place in cli.text("report", pid, *flags)
