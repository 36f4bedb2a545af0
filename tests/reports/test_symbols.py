"""Names, files and lines, for each way in which a program can be built, stripped and moved."""

import json
import os
import random
import shutil
import struct
import subprocess

import pytest

WAIT = 'puts("ready"); fflush(stdout); getchar();'
C = """#include <stdio.h>
#include <stdlib.h>
void *volatile sink;
static inline __attribute__((always_inline)) void inner(void) { sink = malloc(12345); }
static __attribute__((noinline)) void outer(void) {
    inner();
}
int main(void) { outer(); %s }
""" % WAIT
CXX = """#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>
namespace { struct Local { char bytes[12346]; }; }
namespace shop {
struct Cache {
    std::vector<char> bytes; std::map<int, std::string> names; std::shared_ptr<Local> local; char *copy;
    void fill() { bytes.resize(12345); }
    void share() { local = std::make_shared<Local>(); }
    void name() { names[1] = std::string(23456, 'x'); }
    void duplicate() { copy = strdup(names[1].c_str() + 100); }
};
}
shop::Cache cache;
int main() { cache.fill(); cache.share(); cache.name(); cache.duplicate(); %s }
""" % WAIT
RUST = """mod store { pub fn load() -> Vec<u8> { vec![1u8; 12345] } }
fn main() {
    let kept = std::hint::black_box(store::load());
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    drop(kept);
}
"""
PLUGIN = """#include <stdlib.h>
void *kept;
void %s(void) { kept = malloc(12345); }
void work(void) { %s(); }
"""
HOST = """#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv) {
    void *plugin = dlopen(argv[1], RTLD_NOW);
    ((void (*)(void))dlsym(plugin, "work"))();
    if (argc > 2) dlclose(plugin);
    %s
}
""" % WAIT
EXPECTED = [("inner", "app.c", 4, True), ("outer", "app.c", 6, False), ("main", "app.c", 8, False)]


def site_of(report, size=12345, slack=0):
    [site] = [site for site in report["sites"] if size <= site["live_bytes"] <= size + slack]
    return site


def places(report):
    return [(frame["function"], os.path.basename(frame["file"] or ""), frame["line"], frame["inlined"])
            for frame in site_of(report)["frames"][:3]]


def build(cli, script, source=C, name="app.c"):
    (cli.folder / name).write_text(source)
    cli.shell(script)


def live_report(cli, *command, env=None):
    with cli.live(*command) as pid:
        return cli.json("report", pid, env=env)


@pytest.mark.parametrize("compiler", [
    "gcc -O0", "gcc -O2", "gcc -O2 -gdwarf-4 -no-pie", "gcc -O2 -flto", "gcc -O2 -gz",
    "gcc -O2 -gsplit-dwarf", "gcc -O2 -Wl,--build-id=none", "clang-19 -O2",
    "clang-19 -O2 -ffunction-sections -Wl,--gc-sections"])
def test_inlined_frames_and_lines(cli, compiler):
    build(cli, f"{compiler} -g app.c -o app")
    report = live_report(cli, "./app")
    assert places(report) == EXPECTED
    frame = site_of(report)["frames"][0]
    assert (frame["module"], frame["file"]) == (f"{cli.folder}/app", f"{cli.folder}/app.c")


@pytest.mark.parametrize("compiler", ["g++ -g -O0", "g++ -g -O2", "clang++-19 -g -O2", "g++ -O0"])
def test_cxx_sites_are_named_after_the_programs_own_function(cli, compiler):
    build(cli, f"{compiler} app.cc -o app", CXX, "app.cc")
    report = live_report(cli, "./app")
    for size, slack, method in [(12345, 0, "fill"), (12346, 32, "share"), (23457, 0, "name"),
                                (23357, 0, "duplicate")]:
        assert cli.own_function(site_of(report, size, slack)) == "shop::Cache::" + method
    names = [frame["function"] or "" for site in report["sites"] for frame in site["frames"]]
    assert not any(name.startswith("_Z") for name in names)


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
@pytest.mark.parametrize("flags", ["-g -O", "-C symbol-mangling-version=v0"])
def test_rust(cli, flags):
    build(cli, f"rustc {flags} app.rs", RUST, "app.rs")
    assert cli.own_function(site_of(live_report(cli, "./app"))) == "app::store::load"


SPLIT = "gcc -g -O2 %s app.c -o app; objcopy --only-keep-debug app app.debug; strip app"


@pytest.mark.parametrize("flags", ["", "-Wl,--build-id=none"])
def test_a_debug_link_is_followed_unless_it_is_stale(cli, flags):
    build(cli, SPLIT % flags + """
          objcopy --add-gnu-debuglink=app.debug app; mkdir .debug; mv app.debug .debug""")
    assert places(live_report(cli, "./app")) == EXPECTED
    cli.shell(f"sed s/outer/wrong/ app.c > other.c; gcc -g -O2 {flags} other.c -o .debug/app.debug")
    assert [place[0] for place in places(live_report(cli, "./app"))[:2]] == [None, None]


def test_a_debug_file_is_found_by_build_id(cli):
    build(cli, SPLIT % "-Wl,--build-id=0xabcdef0123456789" + """
          mkdir -p debug/.build-id/ab; mv app.debug debug/.build-id/ab/cdef0123456789.debug""")
    with cli.live("./app") as pid:
        text = cli.text("report", pid)
        assert "app+0x" in text and "GLASSHEAP_DEBUG_PATH" in text
        env = {**os.environ, "GLASSHEAP_DEBUG_PATH": f"/nowhere:{cli.folder}/debug"}
        assert places(cli.json("report", pid, env=env)) == EXPECTED


def test_debug_information_that_dwz_has_shared_out(cli):
    build(cli, "gcc -g -O2 app.c -o app; cp app twin; dwz -m shared.debug app twin")
    assert places(live_report(cli, "./app")) == EXPECTED


PADDING = "".join(f"struct s{n} {{ int field{n}; }} v{n};\n" for n in range(3000)) + "void pad(void) {}\n"


@pytest.mark.parametrize("script", [
    "gcc -g -O2 app.c pad.c -o app",
    "gcc -g -O2 pad.c app.c -o app",
    "gcc -g -O2 -gdwarf-4 app.c pad.c -o app",
    "gcc -g -O2 -flto app.c pad.c -o app",
    "gcc -g -O2 -c pad.c; clang-19 -g -O2 app.c pad.o -o app",
    "gcc -g -O2 app.c pad.c -o app; cp app twin; dwz -m shared.debug app twin"])
def test_compressed_units_are_found_wherever_they_lie(cli, script):
    (cli.folder / "pad.c").write_text(PADDING)
    build(cli, script + "; objcopy --compress-debug-sections=zlib app")
    assert places(live_report(cli, "./app")) == EXPECTED


def test_of_several_names_the_public_one_is_given(cli):
    aliases = "".join(f'{linkage} void {name}(void) __attribute__((alias("outer"), used));\n'
                      for linkage, name in [("", "__first"), ("", "public"), ("static", "hidden")])
    build(cli, "gcc -O1 app.c -o app", C + aliases)
    assert places(live_report(cli, "./app"))[0][0] == "public"


def test_damaged_debug_information_does_no_harm(cli):
    build(cli, "gcc -g -O2 app.c -o whole; objcopy --dump-section .debug_info=info whole")
    info, chance = (cli.folder / "info").read_bytes(), random.Random(1)
    for _ in range(8):
        damaged = bytearray(info)
        for _ in range(len(info) // 50):
            damaged[chance.randrange(12, len(info))] = chance.randrange(256)
        (cli.folder / "damaged").write_bytes(damaged)
        cli.shell("objcopy --update-section .debug_info=damaged whole app")
        assert site_of(live_report(cli, "./app"))["frames"][0]["module"].endswith("/app")


def test_a_recording_keeps_its_symbols_when_the_program_is_gone(cli):
    build(cli, "gcc -g -O2 app.c -o app")
    path = cli.record("app.glassheap", "./app", sample_bytes=1)
    cli.shell("rm app app.c")
    assert places(cli.json("report", path, "--at", "end")) == EXPECTED


@pytest.mark.parametrize("flags", ["", "-Wl,--build-id=none"])
def test_a_program_that_was_replaced_on_disk(cli, flags):
    build(cli, f"gcc -g -O2 {flags} app.c -o app")
    with cli.live("./app") as pid:
        cli.shell(f"sed s/outer/wrong/ app.c > other.c; gcc -g -O2 {flags} other.c -o new; mv new app")
        assert places(cli.json("report", pid)) == EXPECTED


def build_plugins(cli):
    build(cli, "gcc host.c -o host -ldl", HOST, "host.c")
    for name in "first", "second":
        build(cli, f"gcc -g -shared -fPIC {name}.c -o {name}.so", PLUGIN % (name, name), f"{name}.c")


def test_an_unloaded_library_is_named_but_never_from_another_build(cli):
    build_plugins(cli)
    with cli.live("./host", "./first.so", "unload") as pid:
        assert places(cli.json("report", pid))[0] == ("first", "first.c", 3, False)
        cli.shell("mv second.so first.so")
        frame = site_of(cli.json("report", pid))["frames"][0]
        assert frame["function"] is None and frame["module"].endswith("first.so")
        assert frame["why_unnamed"] == "other_build"
        assert "another build has replaced the file" in " ".join(cli.text("report", pid).split())


def without_capabilities(cli, *arguments):
    """Only a capable reader may follow /proc/PID/map_files."""
    drop = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"] if os.geteuid() == 0 else []
    return subprocess.run([*drop, cli.glassheap, *map(str, arguments)], capture_output=True, text=True,
                          check=True).stdout


def test_a_loaded_library_that_was_replaced_has_lines_only_for_root(cli):
    build_plugins(cli)
    with cli.live("./host", cli.folder / "first.so") as pid:
        cli.shell("mv second.so first.so")
        links = f"/proc/{pid}/map_files"
        may_follow = os.path.exists(os.path.join(links, os.listdir(links)[0]))
        assert places(cli.json("report", pid))[0][:2] == ("first", "first.c" if may_follow else "")
        assert places(json.loads(without_capabilities(cli, "report", pid, "--json")))[0][:2] == ("first", "")


@pytest.mark.parametrize("flags", ["--hash-style=gnu", "--hash-style=sysv", "--build-id=none"])
def test_a_deleted_library_is_named_from_its_loaded_symbols(cli, flags):
    build(cli, "gcc host.c -o host -ldl", HOST, "host.c")
    names = [f"step{n}" for n in range(12)]
    chain = "".join(f"void {name}(void) {{ {callee}(); }}\n"
                    for callee, name in zip(["hidden", *names], names))
    source = f"""#include <stdlib.h>
        static void hidden(void) {{ static void *kept; kept = malloc(12345); }}
        {chain} void work(void) {{ {names[-1]}(); }}"""
    build(cli, f"gcc -shared -fPIC -Wl,{flags} gone.c -o gone.so", source, "gone.c")
    with cli.live("./host", cli.folder / "gone.so") as pid:
        cli.shell("rm gone.so")
        frames = site_of(json.loads(without_capabilities(cli, "report", pid, "--json")))["frames"]
        assert [frame["function"] for frame in frames[:15]] == [None, *names, "work", "main"]
        assert [frame["why_unnamed"] for frame in frames[:2]] == ["no_file", None]
        assert "gone.so: the file is deleted" in " ".join(without_capabilities(cli, "report", pid).split())


# As Fedora makes it: the functions that are not exported.
MINI = """gcc -O2 -rdynamic app.c -o app; objcopy --only-keep-debug app mini
    objcopy -S --keep-symbol=outer mini; xz mini; strip app"""


def test_gnu_debugdata_adds_to_the_exported_symbols(cli):
    build(cli, MINI + "; objcopy --add-section .gnu_debugdata=mini.xz app")
    assert [place[0] for place in places(live_report(cli, "./app"))[:2]] == ["outer", "main"]


@pytest.mark.parametrize("damage", ["head -c 200 mini.xz", "echo text | xz",
                                    "head -c 300M /dev/zero | xz -0"])
def test_damaged_gnu_debugdata_is_passed_over(cli, damage):
    build(cli, MINI + f"; {damage} > bad; objcopy --add-section .gnu_debugdata=bad app")
    frames = site_of(live_report(cli, "./app"))["frames"]
    assert [(frame["function"], frame["why_unnamed"]) for frame in frames[:2]] == [
        (None, "no_symbol"), ("main", None)]


VECTORS = """#include <cstdio>
#include <vector>
static std::vector<char> *volatile kept;
volatile int bytes = 12345;
__attribute__((noinline)) void fill_cache() { kept = new std::vector<char>(bytes, 'x'); }
int main() { fill_cache(); %s }
""" % WAIT
OTHER_UNIT = """#include <string>
static inline int twice(int n) { return n > 5 ? std::stoi(std::to_string(n)) : 2; }
int other(int n) { return twice(n) + twice(n + 1); }
"""
PACK = "llvm-dwp-19 app.dwo other.dwo -o app.dwp; rm *.dwo"


def build_split(cli, compiler, script):
    (cli.folder / "other.cc").write_text(OTHER_UNIT)
    build(cli, f"{compiler} -g -O2 -gsplit-dwarf -c other.cc app.cc; g++ other.o app.o -o app; {script}",
          VECTORS, "app.cc")


@pytest.mark.parametrize("compiler, script", [
    ("g++ -gdwarf-4", "dwp -e app -o app.dwp; rm *.dwo"),
    ("g++ -gdwarf-5", PACK),
    ("clang++-19 -gdwarf-4", PACK),
    ("clang++-19 -gdwarf-5", PACK + "; mkdir debug; mv app.dwp debug"),
    ("clang++-19 -gdwarf-5 -fno-exceptions -ffunction-sections", PACK),
    ("clang++-19 -gdwarf-5 -fdebug-types-section", PACK),
    ("g++ -gdwarf-5 -gz", "mkdir debug; mv *.dwo debug")])
def test_split_dwarf_in_place_packed_or_moved_gives_the_same_frames(cli, compiler, script):
    def frames(**more):
        return [(frame["function"], frame["file"], frame["line"], frame["inlined"])
                for frame in site_of(live_report(cli, "./app", **more))["frames"]]

    build(cli, f"{compiler} -g -O2 -c app.cc; g++ app.o -o app", VECTORS, "app.cc")
    unsplit = frames()
    assert ("fill_cache", f"{cli.folder}/app.cc", 5, False) in unsplit and unsplit[1][3]
    build_split(cli, compiler, ":")
    assert frames() == unsplit
    cli.shell(script)
    assert frames(env={**os.environ, "GLASSHEAP_DEBUG_PATH": f"{cli.folder}/debug"}) == unsplit


@pytest.mark.parametrize("script", [
    "rm *.dwo", "rm *.dwo; mkfifo app.dwo",
    "rm *.dwo; sed s/fill_cache/wrong/ app.cc > b.cc; g++ -gdwarf-4 -O2 -gsplit-dwarf -c b.cc; "
    "dwp b.dwo -o app.dwp"])
def test_without_its_split_dwarf_a_function_keeps_its_name_and_gets_no_wrong_line(cli, script):
    build_split(cli, "g++ -gdwarf-4", script)
    site = site_of(live_report(cli, "./app"))
    own = site["frames"][site["own_frame"]]
    assert (own["function"], own["line"]) == ("fill_cache", None)


def test_a_package_with_a_damaged_index_gives_no_wrong_name(cli):
    def functions():
        return {frame["function"] for frame in site_of(cli.json("report", pid))["frames"]}

    build_split(cli, "g++ -gdwarf-4", "dwp -e app -o app.dwp; rm *.dwo; "
                "objcopy --dump-section .debug_cu_index=index app.dwp copy")
    whole, index = (cli.folder / "app.dwp").read_bytes(), (cli.folder / "index").read_bytes()
    words = struct.unpack(f"<{len(index) // 4}I", index)
    tables_at = 4 + 3 * words[3]
    with cli.live("./app") as pid:
        right = functions()
        for at in 1, 2, 3, *range(tables_at, len(words)):
            damaged = struct.pack(f"<{len(words)}I", *words[:at], words[at] + 4, *words[at + 1:])
            (cli.folder / "app.dwp").write_bytes(whole.replace(index, damaged))
            assert {"fill_cache", "_start"} <= functions() <= right, at


def test_a_target_in_another_mount_namespace(cli):
    if subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("needs user namespaces")
    build(cli, SPLIT % "" + "; objcopy --add-gnu-debuglink=app.debug app; mkdir hidden")
    script = "mount -t tmpfs none hidden; mv app app.debug hidden; exec hidden/app"
    with cli.live("unshare", "-Urm", "sh", "-ec", script) as pid:
        assert not os.listdir(cli.folder / "hidden")
        assert places(cli.json("report", pid)) == EXPECTED


def test_missing_symbols_are_not_looked_for_on_the_network_unasked(cli):
    build(cli, "gcc -s app.c -o app")
    with cli.live("./app") as pid:
        env = {**os.environ, "DEBUGINFOD_URLS": "", "ASAN_OPTIONS": "detect_leaks=0"}
        command = ["strace", "-f", "-e", "trace=network,openat", cli.glassheap, "report", str(pid)]
        trace = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    assert "/app" in trace and "socket(" not in trace and "debuginfod" not in trace
