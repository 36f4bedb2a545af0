"""The library is a guest: what it needs, what it exports, and what it asks of the kernel."""

import re
import subprocess
from pathlib import Path

import pytest

EXPORTS = set(re.sub(r"#.*", "", (Path(__file__).parent / "exports.txt").read_text()).split())
SYSTEM_CALLS = {"mmap", "munmap", "mremap", "mprotect", "madvise", "futex", "clock_gettime", "sched_yield"}
MAX_TLS_BYTES = 64
PARTS_OF_GLIBC = {"libc.so.6", "libdl.so.2", "libpthread.so.0"}


def output_of(*command):
    return subprocess.check_output(command, text=True, env={"LC_ALL": "C", "PATH": "/usr/bin:/bin"})


def symbols(*arguments):
    return {line.split("@")[0] for line in output_of("nm", "--format=just-symbols", *arguments).split()}


def test_it_needs_only_libc(library):
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "-d", library))
    assert {name for name in needed if not name.startswith("ld-linux")} == PARTS_OF_GLIBC


def test_it_needs_nothing_newer_than_glibc_2_28(library):
    listing = output_of("objdump", "-T", library)
    versions = re.findall(r"\*UND\*.*\(GLIBC_([\d.]+)\) +(\S+)", listing)
    assert "pthread_create" in [name for _, name in versions]
    newer = [name for version, name in versions if [int(part) for part in version.split(".")] > [2, 28]]
    assert not newer, "list them in cmake/libc.cmake if libpthread or libdl had them; else see base/libc.h"
    assert not re.findall(r"Name: GLIBC_[A-Z]\w*", output_of("readelf", "-V", library))
    # One without a version may be missing at run time.
    assert not re.findall(r"^\w+ {3}.*\*UND\*.* Base +(\S+)", listing, re.MULTILINE)
    assert not re.search("RPATH|RUNPATH", output_of("readelf", "-d", library))


def test_the_shared_library_exports_only_its_interface(library):
    listing = output_of("readelf", "--wide", "--dyn-syms", library)
    defined = set(re.findall(r" DEFAULT +\d+ (\S+)", listing))
    decoys = {"stdin@GLASSHEAP_DECOY", "__libc_start_main@GLASSHEAP_DECOY"}
    assert decoys < defined and {name.split("@")[0] for name in defined - decoys} == EXPORTS


def test_the_archive_defines_only_its_interface(build):
    # Only the C++ runtime's own nothrow forms of new can catch what a new-handler throws.
    left_to_the_runtime = {name for name in EXPORTS if name.startswith("_Zn") and "nothrow" in name}
    passed_on = {name for name in EXPORTS if re.match("syscall|f?exec|posix_spawn", name)}
    defined = symbols("--extern-only", "--defined-only", build / "libglassheap.a")
    assert defined == EXPORTS - left_to_the_runtime - passed_on


def test_static_tls_is_a_few_words(library):
    size = re.search(r"^\s*TLS(?:\s+\S+){4}\s+(\S+)", output_of("readelf", "-lW", library), re.MULTILINE)[1]
    assert int(size, 16) <= MAX_TLS_BYTES
    assert "__tls_get_addr" not in symbols("-D", "--undefined-only", library)


def test_it_is_bound_at_load_time_and_has_no_executable_stack(library):
    headers = output_of("readelf", "-ldW", library)
    assert "BIND_NOW" in headers and "GNU_RELRO" in headers
    assert re.search(r"GNU_STACK.* RW ", headers)


@pytest.mark.parametrize("options", ["", "hardening=strict:guard_bytes=0"])
def test_it_leaves_threads_descriptors_and_signals_alone(passes, options):
    assert (passes("contracts", "print_process_state", options=options)
            == passes("contracts", "print_process_state", LD_PRELOAD=""))


@pytest.mark.parametrize("options", ["", "sample_bytes=1", "hardening=strict", "guard_bytes=4k"])
def test_system_calls_after_start_up(passes, library, tmp_path, options):
    trace = tmp_path / "trace"
    others = "!" + ",".join(sorted(SYSTEM_CALLS - {"mmap"}))
    passes("contracts", "work_between_markers", options=options, LD_PRELOAD="",
           prefix=["strace", "-f", "--seccomp-bpf", "-e", others, "-o", trace, "-E", f"LD_PRELOAD={library}"])
    before, between, _ = trace.read_text().split("getppid(")
    assert library in before
    assert set(re.findall(r"^\d+ +(\w+)\(", between, re.MULTILINE)) == {"mmap"}
