"""The seeded stress, under each mode, under ThreadSanitizer and on AArch64; and system calls that fail."""

import os
import subprocess

import pytest

MODES = [
    "",
    "release_to_os_interval_ms=0",
    "release_to_os_interval_ms=2:sample_bytes=1",
    "hardening=strict",
    "quarantine_size_kb=512:quarantine_max_chunk_size=4096:zero_contents=1",
]


def run(command, options=""):
    done = subprocess.run(command, env={**os.environ, "GLASSHEAP_OPTIONS": options}, capture_output=True,
                          text=True, timeout=800)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def compile_stress(root, folder, *compiler):
    names = "allocate", "guarding", "malloc", "misuse", "misuse_text", "start", "tuning"
    entry = [root / f"src/entry/{name}.c" for name in names]
    sources = [*root.glob("src/base/*.c"), *root.glob("src/heap/**/*.c"), *root.glob("src/profile/*.c"),
               *entry, root / "tests/heap/stress.c", root / "tests/heap/no_operators.c"]
    run([*compiler, "-O1", "-g", "-pthread", "-fno-strict-aliasing", "-D_GNU_SOURCE", "-DGH_CHECKED",
         '-DGH_VERSION=""', f"-I{root}/src", f"-I{root}/include", "-include", root / "tests/heap/renamed.h",
         *sources, "-o", folder / "stress"])
    return folder / "stress"


@pytest.fixture(scope="module")
def with_tsan(root, tmp_path_factory):
    return compile_stress(root, tmp_path_factory.mktemp("tsan"), "clang-19", "-fsanitize=thread")


@pytest.fixture(scope="module")
def for_aarch64(root, tmp_path_factory):
    return compile_stress(root, tmp_path_factory.mktemp("aarch64"), "aarch64-linux-gnu-gcc", "-static")


@pytest.mark.parametrize("seed, options", list(enumerate(MODES)))
def test_the_heap_agrees_with_the_model(program, seed, options):
    assert run([program("heap_stress"), str(seed), "8", "12000"], options).startswith("valid after")


@pytest.mark.parametrize("options", ["", "release_to_os_interval_ms=2", "hardening=strict"])
def test_thread_sanitizer_finds_no_race(with_tsan, options):
    assert run([with_tsan, "7", "4", "8000"], options).startswith("valid after")


@pytest.mark.parametrize("options", ["", "release_to_os_interval_ms=0", "hardening=strict"])
@pytest.mark.parametrize("machine", [["-p", "4096"], ["-p", "16384"], ["-p", "65536"], ["-R", str(1 << 39)]],
                         ids=["4 KiB pages", "16 KiB pages", "64 KiB pages", "39-bit addresses"])
def test_one_aarch64_binary_works_on_each_machine(for_aarch64, machine, options):
    assert run(["qemu-aarch64", *machine, for_aarch64, "3", "2", "4000"], options).startswith("valid after")


@pytest.mark.parametrize("options", ["", "hardening=strict", "cold=1"])
@pytest.mark.parametrize("how", ["once", "onwards"])
def test_each_system_call_may_fail(program, how, options):
    assert int(run([program("heap_failing_calls"), how], options)) > 50
