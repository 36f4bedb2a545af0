"""`glassheap cc` as a drop-in compiler."""

import platform
import re
import subprocess

import pytest
from esan_text import FEW_LINES, MIB_LINES, reports_in, run

IS_X86 = platform.machine() == "x86_64"
LIBRARY = """
#include <stdlib.h>
#include <string.h>
struct entry { long key; char text[100]; long uses; };
void fill(volatile char *area, size_t bytes) { while (bytes--) area[bytes] = 1; }
void use_entry(void) {
    volatile struct entry *entry = (struct entry *)calloc(1, sizeof *entry);
    for (int i = 0; i < 2000; i++) entry->uses = entry->key;
}
"""
MAIN = """
#include <stdlib.h>
#include <string.h>
void fill(volatile char *area, size_t bytes);
void use_entry(void);
char *volatile area;
int main(int argc, char **argv) {
    area = (char *)malloc(2 << 20);
    fill(area, 1 << 20);
    memset(area + (1 << 20), argc, 1 << 20);
    fill(area, 1);
    use_entry();
    return !argv;
}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch, glassheap):
    """A project in a folder with an awkward name, and `glassheap` on PATH."""
    folder = tmp_path / "a project,1"
    folder.mkdir()
    (folder / "part.c").write_text(LIBRARY)
    (folder / "main.c").write_text(MAIN)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", glassheap.rpartition("/")[0], prepend=":")
    return folder


def shell(script, **more):
    return run("sh", "-ec", script, **more)


def check_two_mib(program):
    done = run(program)
    (report,) = reports_in(done.stderr)
    assert 2 * MIB_LINES <= report.total < 2 * MIB_LINES + FEW_LINES
    return done.stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang-14", "clang-19", "--fields gcc", "--fields clang-19"])
def test_make_with_a_shared_library(folder, compiler):
    (folder / "Makefile").write_text(
        "CFLAGS = -O2 -fPIC -MD -Wall -Werror\n"
        "main: main.o libpart.so\n"
        "\t$(CC) -Werror -no-pie -o $@ main.o -L. -lpart -Wl,-rpath,'$$ORIGIN',--as-needed\n"
        "libpart.so: part.o\n\t$(CC) -Werror -shared -Wl,-z,defs -o $@ $^\n")
    assert shell(f"make -s CC='glassheap cc {compiler}'").stderr == ""
    assert ("\nentry: 120 bytes" in check_two_mib("./main")) == ("--fields" in compiler)
    assert (folder / "main.d").exists()


@pytest.mark.parametrize("c, cxx", [("gcc", "g++"), ("clang-19", "clang++-19")])
def test_cmake_with_c_cxx_and_an_archive(folder, c, cxx):
    (folder / "main.cc").write_text('#include <cstdlib>\n#include <cstring>\nextern "C" {' + MAIN + "}")
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(p C CXX)\nadd_library(part STATIC part.c)\n"
        "add_executable(main main.cc)\ntarget_link_libraries(main part)\n")
    shell("cmake -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build",
          CC=f"glassheap cc {c}", CXX=f"glassheap cc {cxx}")
    check_two_mib("build/main")


def test_autoconf_gets_the_same_answers(folder):
    (folder / "configure.ac").write_text(
        "AC_INIT([p], [1])\nAC_PROG_CC\nAC_CHECK_FUNCS([memmem no_such_function])\n"
        "AC_RUN_IFELSE([AC_LANG_PROGRAM([], [return 0;])], [AC_DEFINE([RUNS])])\n"
        "AC_CONFIG_FILES([answers])\nAC_OUTPUT\n")
    (folder / "answers.in").write_text("@DEFS@ @CFLAGS@ @cross_compiling@")
    plain = shell("autoconf && ./configure -q CC=gcc && cat answers").stdout
    assert "-DHAVE_MEMMEM=1 -DRUNS=1" in plain
    assert shell("./configure -q CC='glassheap cc gcc' && cat answers").stdout == plain


@pytest.mark.parametrize("command, has_calls", [
    ("clang-14", False), ("clang-19", False), ("--no-lto clang-19", True),
    ("gcc", not IS_X86), ("g++", not IS_X86), ("--no-lto gcc", True)])
def test_compiler_inlines_the_hooks(folder, command, has_calls):
    shell(f"glassheap cc {command} -O2 -c main.c part.c && glassheap cc {command} main.o part.o")
    check_two_mib("./a.out")
    assert bool(re.search(r"(call|bl)\s.*<__asan_store", shell("objdump -d a.out").stdout)) == has_calls


@pytest.mark.skipif(not IS_X86, reason="only x86-64 has the checks in assembly")
@pytest.mark.parametrize("compiler", ["gcc", "g++", "clang-19"])
def test_checks_cost_a_leaf_function_no_saved_register(folder, compiler):
    (folder / "leaf.c").write_text("long add(long *a, long *b, long *c) { return *a + *b + *c; }")
    shell(f"glassheap cc {compiler} -O2 -shared -fPIC leaf.c")
    body = re.search(r"<(_Z3)?add\w*>:\n(.*?)\tret", shell("objdump -d a.out").stdout, re.DOTALL)[2]
    assert body.count("cmp") == 3 and "push" not in body


@pytest.mark.skipif(not IS_X86, reason="x86-64 assembly")
def test_gcc_leaves_the_programs_own_calls_alone(folder):
    (folder / "own.c").write_text(
        'int call(void) { return 0; }\nint twice(void);\n'
        '__asm__("twice: call 1f\\n lea call(%rip), %rax\\n .intel_syntax noprefix\\n call rax\\n"\n'
        '        ".att_syntax\\n1: ret");\nint main(void) { return twice(); }\n')
    for flags in ("-O0", "-O2 -std=c89 -pedantic -Wall -Wextra -Werror -pipe -g"):
        shell(f"glassheap cc gcc {flags} own.c && ./a.out")
    shell("glassheap cc gcc -O2 -masm=intel main.c part.c")
    check_two_mib("./a.out")


def test_gcc_keeps_calls_if_its_assembler_is_too_old(folder):
    (folder / "old-gcc").write_text('#!/bin/sh\ncase "$*" in *-mbranches*) exit 1;; esac\nexec gcc "$@"\n')
    shell("chmod +x old-gcc; glassheap cc ./old-gcc -O2 main.c part.c")
    check_two_mib("./a.out")


@pytest.mark.parametrize("flags", [
    "gcc -O2 -flto", "--fields gcc -O2 -flto", "clang-19 -O2 -flto", "clang-19 -O2 -fuse-ld=bfd",
    "gcc -O2 -fuse-ld=gold", "gcc -x c -std=c99 -pipe"])
def test_other_ways_to_link(folder, flags):
    shell(f"glassheap cc {flags} main.c part.c")
    check_two_mib("./a.out")


def test_esan_flags_also_in_a_response_file(folder):
    (folder / "flags").write_text("-fsanitize=efficiency-cache-frag main.c\n")
    shell("glassheap cc clang-14 -fsanitize=efficiency-working-set main.c part.c -o lines")
    shell("glassheap cc gcc @flags part.c -o fields")
    assert "Field heat" not in check_two_mib("./lines")
    assert "\nentry: " in check_two_mib("./fields")


def test_instrumented_plugin_in_a_plain_host(folder):
    (folder / "host.c").write_text(
        '#include <dlfcn.h>\nstatic char area[1 << 21];\n'
        'int main(void) { void *part = dlopen("./part.so", RTLD_NOW);'
        '((void (*)(char *, long))dlsym(part, "fill"))(area, sizeof area); return dlclose(part); }')
    shell("glassheap cc gcc -O2 -shared -fPIC part.c -o part.so; gcc host.c")
    check_two_mib("./a.out")


def test_program_with_its_own_getline_and_sanitizer_calls(folder):
    (folder / "line.c").write_text(
        "int getline(char *line, int room) { line[0] = line[7] = -1; return room; }")
    (folder / "own.c").write_text(
        "int getline(char *, int); void __asan_poison_memory_region(const void *, unsigned long);\n"
        "#ifdef __SANITIZE_ADDRESS__\n#error\n#endif\n"
        "int main(void) { char line[8]; __asan_poison_memory_region(line, 8);"
        "return getline(line, 8) != 8; }")
    shell("glassheap cc gcc -std=c99 own.c line.c && ./a.out")


def test_questions_and_preprocessing_pass_through(folder):
    for arguments in ("--version", "-dumpmachine", "-E -P main.c", "-MM main.c"):
        assert shell(f"glassheap cc gcc {arguments}").stdout == shell(f"gcc {arguments}").stdout
    (folder / "all.h").write_text("#include <stdio.h>\n")
    shell("glassheap cc gcc all.h -o all.h.gch")


@pytest.mark.parametrize("arguments, status, message", [
    ("", 2, "missing a compiler"),
    ("no-such-cc main.c", 127, "cannot run the compiler 'no-such-cc'"),
    ("true main.c", 1, "'true' cannot instrument"),
    ("gcc -fsanitize=undefined,address main.c", 1, "-fsanitize=undefined,address"),
    ("gcc -m32 main.c", 1, "-m32"),
    ("gcc missing.c", 1, "missing.c: No such file"),
])
def test_refusals_name_the_cause(folder, arguments, status, message):
    done = subprocess.run(["glassheap", "cc", *arguments.split()], capture_output=True, text=True)
    assert done.returncode == status and message in done.stderr


@pytest.mark.parametrize("stream, options", [("stderr", ""), ("stdout", "log_path=stdout")])
def test_the_report_comes_before_the_program_closes_its_streams(instrument, stream, options):
    done = run(instrument("closer.c", "gcc -O2"), ESAN_OPTIONS=options)
    assert (done.stdout + done.stderr).count("total working set size") == 1
    assert "total working set size" in getattr(done, stream)
