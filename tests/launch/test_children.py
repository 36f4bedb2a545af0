"""Children that cannot take the library run as they do without `run`."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from recorder.support import WITHOUT_MUSL, can_unshare, holds

GREETER = r"""
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    char *volatile block = malloc(8);
    for (int i = 0; i < count; i++)
        printf("[%s]", words[i]);
    fflush(stdout);
    if (getenv("OVERFLOW"))
        block[8] = 1;
    if (!getenv("LEAK"))
        free(block);
    block = NULL;
    return 3;
}
"""

# It needs the 32-bit libc to run, and none of its headers or start files.
GREETER_32 = r"""
int puts(const char *), system(const char *);
void exit(int);
__attribute__((force_align_arg_pointer)) void _start(void) { puts("hello"); system("eval $NEXT"); exit(3); }
"""


def compile_child(lab, source, *command):
    subprocess.run([*command[:1], "-x", "c", "-", "-x", "none", *command[1:], "-o", lab.folder / "child"],
                   input=source, text=True, check=True)


def outcome(lab, start, script="./child 'a b' ''", **variables):
    start(["sh", "-c", f"{script} > out 2>&1; echo status $? >> out"], env={**os.environ, **variables})
    return (lab.folder / "out").read_text()


@pytest.fixture(params=["run", "preloaded"])
def with_us(request, lab, library):
    if request.param == "run":
        return lambda command, env: lab.run(command, "--force", env=env)
    return lambda command, env: lab.call(command, env={**env, "LD_PRELOAD": library})


@pytest.mark.parametrize("sanitizer", ["address", "thread", "leak"])
def test_a_sanitized_child(lab, with_us, sanitizer):
    compile_child(lab, GREETER, "gcc", f"-fsanitize={sanitizer}")
    if outcome(lab, lab.call) != "[./child][a b][]status 3\n":
        pytest.skip("this sanitizer does not work on this kernel")
    assert outcome(lab, with_us) == "[./child][a b][]status 3\n"


@pytest.mark.parametrize("sanitizer, fault, words", [("address", "OVERFLOW", "heap-buffer-overflow"),
                                                     ("leak", "LEAK", "detected memory leaks")])
def test_a_sanitizer_still_finds_faults(lab, with_us, sanitizer, fault, words):
    compile_child(lab, GREETER, "gcc", f"-fsanitize={sanitizer}")
    assert words in outcome(lab, with_us, **{fault: "1", "ASAN_OPTIONS": "symbolize=0"})


@pytest.mark.parametrize("preloads, kept", [("{}:{asan}", "{asan}"),
                                            ("{asan} {}:libm.so.6", "{asan} libm.so.6")])
def test_a_sanitized_program_keeps_its_other_preloads(lab, library, preloads, kept):
    runtime = lab.call(["gcc", "-print-file-name=libasan.so"]).stdout.strip()
    result = lab.call(["printenv", "LD_PRELOAD"], env={
        **os.environ, "ASAN_OPTIONS": "detect_leaks=0", "LD_PRELOAD": preloads.format(library, asan=runtime)})
    assert (result.stdout, result.stderr) == (kept.format(asan=runtime) + "\n", "")


def test_a_script_with_a_sanitized_interpreter(lab, with_us):
    compile_child(lab, GREETER, "gcc", "-fsanitize=address")
    (lab.folder / "script").write_text("#!./child -x\n")
    (lab.folder / "script").chmod(0o755)
    assert outcome(lab, with_us, "./script one") == "[./child][-x][./script][one]status 3\n"


def test_a_sanitized_program_that_is_started_by_the_loader(lab, with_us):
    (lab.folder / "lib").mkdir()
    lab.call(["gcc", "-shared", "-x", "c", "/dev/null", "-o", "lib/libneeded.so"], check=True)
    compile_child(lab, GREETER, "gcc", "-fsanitize=address", f"-L{lab.folder}/lib", "-Wl,--no-as-needed",
                  "-lneeded")
    loader = re.search(r"interpreter: (.*)]", lab.call(["readelf", "-l", "child"]).stdout)[1]
    script = f"{loader} --library-path lib ./child '' {'a' * 9000} ''"
    assert outcome(lab, with_us, script) == f"[./child][][{'a' * 9000}][]status 3\n"


def test_a_sanitized_program_that_is_started_by_a_descriptor(lab, with_us):
    compile_child(lab, GREETER, "gcc", "-fsanitize=address")
    script = f"""{sys.executable} -c 'import os; os.execve(os.open("child", 0), ["a", "b"], os.environ)'"""
    assert outcome(lab, with_us, script) == "[a][b]status 3\n"


@pytest.mark.skipif(not os.path.exists("/lib32/libc.so.6"), reason="needs the 32-bit libc")
def test_a_32_bit_child_runs_and_its_own_children_are_recorded(lab):
    compile_child(lab, GREETER_32, "gcc", "-m32", "-nostdlib", "-fno-pie", "-no-pie", "/lib32/libc.so.6",
                  "-Wl,-dynamic-linker,/lib/ld-linux.so.2")
    grandchild = f"{lab.program} hold 3 mark below"
    assert outcome(lab, lab.run, NEXT=grandchild) == outcome(lab, lab.call, NEXT=grandchild)
    assert outcome(lab, lab.call) == "hello\nstatus 3\n" and holds(lab.marks()["below"], 3)


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl")
def test_a_musl_child(lab):
    compile_child(lab, GREETER, "musl-gcc")
    assert outcome(lab, lab.run) == outcome(lab, lab.call) == "[./child][a b][]status 3\n"
    result = lab.run(["./child"], "--force")
    assert (result.returncode, result.stdout) == (3, "[./child]") and "is built for musl" in result.stderr


def test_a_script_may_expand_the_preload(lab):
    result = lab.run(["sh", "-c", f'eval "LD_PRELOAD=$LD_PRELOAD {lab.program} hold 3 mark inside"'])
    assert "ld.so" not in result.stderr and holds(lab.marks()["inside"], 3)


def test_make_may_expand_the_preload(lab):
    (lab.folder / "Makefile").write_text("PLATFORM = linux\nexport LD_PRELOAD := $(LD_PRELOAD)\n"
                                         f"all:\n\t{lab.program} hold 3 mark inside\n")
    result = lab.run(["make"])
    assert "ld.so" not in result.stderr and holds(lab.marks()["inside"], 3)


@pytest.mark.skipif(not can_unshare(), reason="needs user namespaces")
def test_a_script_with_a_platform_of_its_own_may_expand_the_preload(lab):
    script = f'eval "LD_PRELOAD=$LD_PRELOAD {lab.program} hold 3 mark inside"'
    result = lab.call([*WITHOUT_MUSL, "env", "PLATFORM=linux", *lab.command(["sh", "-c", script])])
    assert "ld.so" not in result.stderr and holds(lab.marks()["inside"], 3)
