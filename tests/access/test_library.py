"""libglassheap_access.so: what it keeps out of the allocator, and how the two meet."""

import json
import re
import shutil
from pathlib import Path

import pytest
from esan_text import FEW_LINES, MIB_LINES, reports_in, run

PLUGIN = """
#include <stdlib.h>
void *touch(void) {
    volatile char *area = malloc(1 << 20);
    for (int i = 0; i < 1 << 20; i += 64) area[i] = 1;
    return (void *)area;
}
"""
HOST = """
#include <dlfcn.h>
#include <glassheap.h>
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **plugins) {
    void *areas[2];
    for (int i = 1; i < count; i++) {
        void *plugin = dlopen(plugins[i], RTLD_NOW);
        areas[i - 1] = ((void *(*)(void))dlsym(plugin, "touch"))();
        dlclose(plugin);
    }
    for (int i = 1; i < count; i++) free(areas[i - 1]);
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;) putchar(c);
    if (glassheap_report) glassheap_report();
}
"""


@pytest.fixture(scope="module")
def folder(glassheap, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    (folder / "plugin.c").write_text(PLUGIN)
    (folder / "host.c").write_text(HOST)
    run(glassheap, "cc", "gcc", "-O2", "-shared", "-fPIC", folder / "plugin.c", "-o", folder / "one.so")
    shutil.copy(folder / "one.so", folder / "two.so")
    run(glassheap, "cc", "gcc", folder / "host.c", "-o", folder / "instrumented")
    run("gcc", f"-I{Path(__file__).parents[2]}/include", folder / "host.c", "-o", folder / "plain")
    return folder


@pytest.mark.parametrize("name", ["libglassheap.so", "libglassheap.a"])
def test_the_allocator_has_none_of_it(build, name):
    ours, allocator = ((build / file).read_bytes() for file in ("libglassheap_access.so", name))
    for text in (b"glassheap-lines", b"--name-fields", b"the total working set size", b"for its shadow"):
        assert text in ours and text not in allocator
    assert "clone" in run("nm", "-u", build / "libglassheap_access.so").stdout
    imports = run("nm", "-u", build / name).stdout
    assert not re.findall(r" (?:clone|v?fork|posix_spawnp?|system|popen)\b", imports)


def test_it_has_no_allocator_and_needs_only_ours_and_an_old_glibc(build):
    library = build / "libglassheap_access.so"
    exports = run("nm", "-D", "--defined-only", "--format=just-symbols", library).stdout.split()
    assert exports and all(name.startswith("__glassheap_") for name in exports)
    assert not re.findall(r" gh_(?:heap_books|profile_books|root)\n", run("nm", library).stdout)
    headers = run("readelf", "-dV", library).stdout
    needed = {name for name in re.findall(r"NEEDED.*\[(.*)\]", headers) if not name.startswith("ld-linux")}
    assert needed == {"libglassheap.so", "libc.so.6", "libdl.so.2", "libpthread.so.0"}
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", headers))) <= 28


@pytest.mark.parametrize("host, way", [("instrumented", "alone"), ("instrumented", "preload"),
                                       ("instrumented", "run"), ("plain", "preload"), ("plain", "run")])
def test_modules_share_one_heap_and_one_report(folder, glassheap, build, tmp_path, host, way):
    prefix = {"alone": [], "run": [glassheap, "run", "-o", tmp_path / "run.ghr", "--"],
              "preload": ["env", f"LD_PRELOAD={shutil.copy(build / 'libglassheap.so', tmp_path)}"]}[way]
    done = run(*prefix, folder / host, folder / "one.so", folder / "two.so")
    assert sorted(re.findall(r"(?m) 00000000 .*/(libglassheap.*)$", done.stdout)) == [
        "libglassheap.so", "libglassheap_access.so"]
    asked, at_exit = reports_in(done.stderr)
    assert 2 * MIB_LINES <= asked.total <= at_exit.total < 2 * MIB_LINES + FEW_LINES


def test_libraries_of_two_releases_refuse_each_other(folder, glassheap, build, tmp_path):
    version = run(glassheap, "--version").stdout.split()[1]
    other = "9" + version[1:]
    code = (build / "libglassheap_access.so").read_bytes()
    code = code.replace(f"{version}\0".encode(), f"{other}\0".encode())
    (tmp_path / "libglassheap_access.so").write_bytes(code)
    errors = run(folder / "instrumented", status=1, LD_LIBRARY_PATH=str(tmp_path)).stderr
    assert f"libglassheap_access.so (version {other}) and libglassheap.so (version {version})" in errors


def test_an_allocator_without_the_interface_is_named(folder, tmp_path):
    run("gcc", "-shared", "-x", "c", "/dev/null", "-o", tmp_path / "libglassheap.so")
    errors = run(folder / "instrumented", status=1, LD_LIBRARY_PATH=str(tmp_path)).stderr
    assert "libglassheap.so (version unknown) from different builds" in errors


@pytest.mark.parametrize("version", [2, 1000])
def test_hooks_of_another_version_are_refused(glassheap, tmp_path, version):
    (tmp_path / "module.c").write_text("void __glassheap_start_module(int, int, const void *);\n"
                                       f"int main(void) {{ __glassheap_start_module({version}, 0, 0); }}\n")
    run(glassheap, "cc", "gcc", tmp_path / "module.c", "-o", tmp_path / "module")
    assert "another version of glassheap; build it again" in run(tmp_path / "module", status=1).stderr


@pytest.mark.parametrize("mode", ["--no-lto", "--fields"])
def test_its_tables_hide_no_leak(glassheap, tmp_path, mode):
    (tmp_path / "lose.c").write_text(
        PLUGIN + "void wipe(void) { volatile char a[1 << 16]; for (int i = 0; i < 1 << 16; i++) a[i] = 0; }\n"
        "int main(void) { touch(); wipe(); }")
    run(glassheap, "cc", mode, "gcc", tmp_path / "lose.c", "-o", tmp_path / "lose")
    run(glassheap, "run", "--leaks", "-o", tmp_path / "run.ghr", "--", tmp_path / "lose")
    report = json.loads(run(glassheap, "report", "--json", "--at", "end", tmp_path / "run.ghr").stdout)
    assert report["leaks"]["lost_bytes"] == 1 << 20
