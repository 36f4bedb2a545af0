"""The library on glibc 2.28 and on musl. For each, the test programs are built into a folder that is laid out
as the build is, and the usual tests run on that."""

import json
import os
import platform
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from machine import output_of
from old_glibc import fetch_old_glibc

HERE = Path(__file__).resolve().parent
TESTS = HERE.parent
FLAGS = ["-O2", "-g", "-fno-builtin", "-fPIC", "-w", "-D_GNU_SOURCE", f"-I{TESTS}", f"-I{TESTS.parent}/src"]
PROGRAMS = {
    "misuse": "scenario.c misuse/*.c misuse/*.cc",
    "contracts": "scenario.c library/*.c library/*.cc",
    "field": "scenario.c field/threads.c",
    "field_forks": "scenario.c field/forks.c",
    "profile_sites": "profile/sites.c",
    "profile_unwind_cases": "profile/unwind_cases.c",
    "mappings_calls": "scenario.c mappings/calls.c",
    "loading": "libcs/loading.c",
}
# file: which of its tests
SUITES = {
    "library/test_contracts.py": "not linked",
    "misuse": "",
    "field/test_threads.py": "",
    "mappings/test_hosts.py": "test_preloaded or holes",
    "profile/test_unwind.py": "test_situation and built or test_another_library",
    "profile/test_sites.py": "every_block or sampling_error or unloaded",
}
# What needs glibc's own allocator, preloads the library into the host's setarch, or needs dlclose to unload.
NOT_ON_MUSL = ("control or glibc and not test_preloaded or not_randomised or can_be_turned_off "
               "or test_another_library or small_stack and test_preloaded")

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs have x86-64 code")


@dataclass
class Libc:
    folder: Path
    objects: Path  # of the library's build
    compiler: list
    linker: list
    libraries: list
    mapped: str  # the name of its file
    left_out: str = ""

    def compile(self, source):
        output = self.folder / f"{source.parent.name}_{source.name}.o"
        compiler = self.compiler if source.suffix == ".c" else ["g++", "-std=c++17", "-fsized-deallocation"]
        if not output.exists():
            output_of(*compiler, *FLAGS, "-c", source, "-o", output)
        return output

    def build_programs(self, glassheap):
        programs = self.folder / "tests/bin"
        programs.mkdir(parents=True)
        (self.folder / "glassheap").symlink_to(glassheap)
        (self.folder / "libglassheap.so").symlink_to(self.objects.parent / "libglassheap.so")
        locking = self.folder / "liblocking.so"
        output_of(*self.linker, "-shared", self.compile(TESTS / "field/locking_library.c"), "-o", locking)
        more = {"field_forks": [locking],
                "profile_unwind_cases": [*self.objects.glob("gh_profile.dir/**/*.o"),
                                         *self.objects.glob("gh_base.dir/**/*.o")]}
        for name, patterns in PROGRAMS.items():
            objects = [self.compile(source) for pattern in patterns.split() for source in TESTS.glob(pattern)]
            output_of(*self.linker, *objects, *more.get(name, []), *self.libraries, "-o", programs / name)


def old_glibc(build, folder):
    prefix, sysroot = fetch_old_glibc(build / "glibc-2.28")
    linker = ["gcc", f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64", "-Wl,-z,now",
              f"-Wl,--disable-new-dtags,-rpath,{sysroot}/lib64:{prefix}/lib",
              f"-Wl,--dynamic-linker={sysroot}/lib64/ld-linux-x86-64.so.2"]
    # Only the library has mallinfo2.
    return Libc(folder, build / "CMakeFiles", ["gcc", "-include", HERE / "for_old_glibc.h"], linker,
                ["-Wl,--as-needed", prefix / "lib/libstdc++.so.6", prefix / "lib/libgcc_s.so.1", "-lpthread",
                 "-ldl"], "libc-2.28.so", "test_control_on_glibc and mallinfo2")


def musl(build, folder):
    output_of("make", "musl", f"BUILD={build}", folder=TESTS.parent)
    compiler = ["musl-gcc", f"-idirafter{build}/musl/libc", f"-idirafter{HERE}/include", "-include",
                HERE / "for_musl.h"]
    linker = ["musl-gcc", "-Wl,--eh-frame-hdr,-z,stack-size=8388608"]
    libc = Libc(folder, build / "musl/CMakeFiles", compiler, linker, [], "musl/libc.so", NOT_ON_MUSL)
    # Debian has no C++ library for musl. The part of its own that has new and throw is enough.
    runtime, shims = folder / "libruntime.so", libc.compile(HERE / "for_musl.c")
    archive = output_of("g++", "-print-file-name=libsupc++.a").strip()
    output_of(*linker, "-shared", shims, f"-Wl,--whole-archive,{archive},--no-whole-archive", "-o", runtime)
    libc.libraries = [shims, runtime]
    return libc


@pytest.fixture(scope="module", params=[old_glibc, musl])
def libc(request, build, glassheap, tmp_path_factory):
    libc = request.param(build, tmp_path_factory.mktemp("libc"))
    libc.build_programs(glassheap)
    return libc


@pytest.mark.parametrize("suite", SUITES)
def test_the_usual_tests_pass(libc, suite):
    chosen = f"({SUITES[suite] or 'test'}) and not ({libc.left_out})"
    done = subprocess.run([sys.executable, "-B", "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider",
                           TESTS / suite, "-k", chosen], env={**os.environ, "GLASSHEAP_BUILD": libc.folder},
                          capture_output=True, text=True)
    print(done.stdout[-8000:], done.stderr)
    assert done.returncode == 0


def test_a_report_names_sites_that_were_sampled_while_the_loader_was_busy(libc, glassheap):
    plugins = [libc.folder / "plugin.so", libc.folder / "other.so"]
    for plugin in plugins:
        output_of("gcc", "-O2", "-shared", "-fPIC", "-nostdlib", TESTS / "profile/plugin.c", "-o", plugin)
    environment = {"LD_PRELOAD": libc.folder / "libglassheap.so",
                   "GLASSHEAP_OPTIONS": "sample_bytes=1:allow_inspect=1"}
    with subprocess.Popen([libc.folder / "tests/bin/loading", *plugins], env=environment,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        assert libc.mapped in Path(f"/proc/{process.pid}/maps").read_text()
        report = json.loads(output_of(glassheap, "report", str(process.pid), "--json"))
    assert process.returncode == 0
    stacks = [[frame["function"] for frame in site["frames"][:3]] for site in report["sites"]]
    assert ["keep_while_locked", "plugin_call", "main"] in stacks


def test_the_library_reports_on_itself_from_a_thread_of_its_own(libc, tmp_path):
    lines = tmp_path / "lines"
    environment = {"LD_PRELOAD": libc.folder / "libglassheap.so",
                   "GLASSHEAP_OPTIONS": f"report_at_exit=1:profile_memory={lines}"}
    with subprocess.Popen([libc.folder / "tests/bin/profile_sites"], env=environment, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        deadline = time.monotonic() + 60
        while lines.read_text().count("threads=1/") < 2:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        report = process.communicate("")[1]
    assert process.returncode == 0 and "live heap" in report and "/profile_sites+0x" in report


def test_run_records_a_program_of_glibc_2_28(build, glassheap, tmp_path):
    libc = old_glibc(build, tmp_path)
    (tmp_path / "keep.c").write_text("#include <stdlib.h>\nint main(void) { return !malloc(30 << 20); }")
    output_of(*libc.linker, "keep.c", "-o", "keep", folder=tmp_path)
    output_of(glassheap, "run", "-o", "kept", "--", "./keep", folder=tmp_path)
    report = json.loads(output_of(glassheap, "report", tmp_path / "kept", "--at", "end", "--json"))
    assert report["heap"]["live_bytes"] >= 30 << 20 and report["sites"][0]["frames"][0]["function"] == "main"
