"""The unwinder, in programs that link it without the rest of the library."""

import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
CASES = ["deep", "odd_frames", "stale_frames", "through_libc", "thread", "signal_frame", "signal_stack",
         "coroutine", "tiny_stack", "generated_code", "wild_frame_pointer"]
QEMU = ["qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", "/usr/aarch64-linux-gnu"]
# name: (compiler and flags, what runs the result)
BUILDS = {
    "clang, not PIE": (["clang-19", "-O2", "-no-pie"], []),
    "static, unoptimised": (["gcc", "-O0", "-static", "-Wl,--eh-frame-hdr"], []),
    "aarch64": (["aarch64-linux-gnu-gcc", "-O2", "-mbranch-protection=standard"], QEMU),
}


def run(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=300,
                            **options)
    assert result.returncode == 0, result.stderr
    return result


def compile_with_profiler(root, compiler, source, output):
    sources = [*(root / "src/profile").glob("*.c"), *(root / "src/base").glob("*.c")]
    run(*compiler, "-D_GNU_SOURCE", '-DGH_VERSION="0"', "-fno-strict-aliasing", "-Wl,-z,now", "-pthread",
        f"-I{root}/src", f"-I{root}/tests", HERE / source, *sources, "-o", output)
    return output


@pytest.fixture(scope="module", params=["as built", *BUILDS])
def unwind_cases(request, root, program, tmp_path_factory):
    if request.param not in BUILDS:
        return [program("profile_unwind_cases")]
    compiler, runner = BUILDS[request.param]
    output = tmp_path_factory.mktemp("cases") / "unwind_cases"
    return [*runner, compile_with_profiler(root, compiler, "unwind_cases.c", output)]


@pytest.mark.parametrize("case", CASES)
def test_situation(unwind_cases, case):
    run(*unwind_cases, case)


def test_printed_frames_suit_addr2line(program):
    lines = run(program("profile_unwind_cases"), "print").stdout.splitlines()
    frames = [line.rsplit("+", 1) for line in lines]
    assert [run("addr2line", "-fe", *frame).stdout.split()[0] for frame in frames[:2]] == ["print", "main"]
    assert frames[2][0].endswith("/libc.so.6")


@pytest.mark.parametrize("same_path", [False, True])
@pytest.mark.parametrize("build_ids", [("0xaaaa1111", "0xbbbb2222"), ("none", "none")])
def test_another_library_takes_the_address(program, tmp_path, build_ids, same_path):
    pairs = []
    for name, frame_bytes, build_id in zip("ab", (256, 1024), build_ids):
        run("gcc", "-O2", "-shared", "-fPIC", f"-DFRAME_BYTES={frame_bytes}", f"-Wl,--build-id={build_id}",
            HERE / "plugin.c", "-o", tmp_path / name)
        pairs.append((tmp_path / name, tmp_path / ("same.so" if same_path else f"{name}.so")))
    # The first load is followed by the profiler's own mappings, which may move the later ones.
    order = [0, 0, 1, 0, 1]
    arguments = [path for i in order for path in pairs[i]]
    output = run(program("profile_unwind_cases"), "reload", *arguments).stdout
    addresses, numbers, paths, ids = zip(*(line.split(" ") for line in output.splitlines()))
    assert len(set(addresses[1:])) == 1
    assert list(paths) == [str(pairs[i][1]) for i in order]
    assert list(ids) == [build_ids[i].replace("0x", "").replace("none", "") for i in order]
    assert numbers[1:3] == numbers[3:5]


PYTHON_JOB = "import json, sqlite3, threading; threading.Thread(target=json.dumps, args=[[1] * 99]).start()"
PROGRAMS = {
    "python": (["/usr/bin/python3", "-c", PYTHON_JOB], {"PYTHONMALLOC": "malloc", "COMPARE_EVERY": "7"}),
    "perl": (["perl", "-MPOSIX", "-e", "$SIG{USR1} = sub { %h = 1..999 }; kill USR1 => $$"], {}),
    "clang": (["clang-19", "-O2", "-S", "-o", "/dev/null", HERE / "plugin.c"], {"COMPARE_EVERY": "3"}),
    "node": (["node", "-e", "for (let i = 0; i < 9999; i++) Buffer.allocUnsafeSlow(99)"],
             {"COMPARE_EVERY": "5", "COMPARE_MAY_GO_FURTHER": "1"}),
}


def assert_agrees_with_backtrace(program, command, variables):
    environment = {**os.environ, "LD_PRELOAD": program("libprofile_compare.so"), **variables}
    report = run(*command, env=environment).stderr
    stacks, frames, different = map(int, re.findall(r"(\d+) stacks of (\d+) frames: (\d+)", report)[-1])
    assert different == 0, report
    assert stacks > 500 and frames > 5 * stacks


@pytest.mark.parametrize("name", PROGRAMS)
def test_real_programs_agree_with_backtrace(program, name):
    assert_agrees_with_backtrace(program, *PROGRAMS[name])


def test_during_a_throw(program):
    assert_agrees_with_backtrace(program, [program("profile_throw")], {})


def test_threads(program):
    run(program("profile_threads"))


def test_threads_under_thread_sanitizer(root, tmp_path):
    compiler = ["clang-19", "-O1", "-g", "-fsanitize=thread", "-Wl,--wrap=gh_unmap_books"]
    assert run(compile_with_profiler(root, compiler, "threads.c", tmp_path / "threads")).stderr == ""
