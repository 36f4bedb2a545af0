"""Children that cannot take the library run as they do without `run`."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from recorder.support import holds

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

STREAM_USER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
int main(void) {
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    int first = getchar();
    stdin = fmemopen("b", 1, "r");
    printf("%c %c %d\n", first, getchar(),
           dlsym(RTLD_DEFAULT, "__libc_start_main") == dlsym(libc, "__libc_start_main"));
}
"""


def compile_child(lab, source, *command):
    subprocess.run([*command[:1], "-x", "c", "-", "-x", "none", *command[1:], "-o", lab.folder / "child"],
                   input=source, text=True, check=True)


def outcome(lab, start, script="./child 'a b' ''", **variables):
    start(["sh", "-c", f"{script} > out 2>&1; echo status $? >> out"], env={**os.environ, **variables})
    return (lab.folder / "out").read_text(errors="replace")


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


WAYS = ["execve", "execv", "execvp", "execvpe", "fexecve", "execl", "execlp", "execle", "posix_spawn",
        "posix_spawnp"]


def compile_for_32_bits(lab):
    if not os.path.exists("/lib32/libc.so.6"):
        pytest.skip("needs the 32-bit libc")
    compile_child(lab, GREETER_32, "gcc", "-m32", "-nostdlib", "-fno-pie", "-no-pie", "/lib32/libc.so.6",
                  "-Wl,-dynamic-linker,/lib/ld-linux.so.2")
    return "hello\nstatus 3\n"


def compile_for_musl(lab):
    if not shutil.which("musl-gcc"):
        pytest.skip("needs musl")
    compile_child(lab, GREETER, "musl-gcc")
    return "[./child][a b][]status 3\n"


@pytest.mark.parametrize("compile_it", [compile_for_32_bits, compile_for_musl])
def test_a_child_with_another_loader_however_it_is_started(lab, program, with_us, compile_it):
    expected = compile_it(lab)
    (lab.folder / "folder/child").mkdir(parents=True)
    (lab.folder / "text").mkdir()
    (lab.folder / "text/child").write_text("not to be run")
    script = f"for way in {' '.join(WAYS)}; do PATH=/none:folder:text: {program('starter')} $way ./child"
    assert outcome(lab, with_us, f"{script}; echo status $?; done") == expected * len(WAYS) + "status 0\n"


@pytest.mark.parametrize("compile_it", [compile_for_32_bits, compile_for_musl])
def test_a_script_whose_interpreter_has_another_loader(lab, with_us, compile_it):
    compile_it(lab)
    for name, interpreter in [("inner", "#! ./child -x\n"), ("outer", "#!./inner")]:
        (lab.folder / name).write_text(interpreter)
        (lab.folder / name).chmod(0o755)
    assert outcome(lab, with_us, "./outer") == outcome(lab, lab.call, "./outer")
    assert outcome(lab, lab.call, "./outer").endswith("status 3\n")


@pytest.mark.parametrize("compile_it, words", [(compile_for_32_bits, "is a 32-bit program"),
                                               (compile_for_musl, "is built for musl")])
def test_a_command_with_another_loader(lab, compile_it, words):
    compile_it(lab)
    result = lab.run(["./child"])
    assert (result.returncode, result.stdout) == (3, lab.call(["./child"]).stdout)
    assert words in result.stderr and "ld.so" not in result.stderr


def test_a_32_bit_child_keeps_its_other_preloads(lab, library):
    compile_for_32_bits(lab)
    result = lab.call(["sh", "-c", "./child"], env={**os.environ, "NEXT": "printenv LD_PRELOAD",
                                                    "LD_PRELOAD": f"libm.so.6:{library} libdl.so.2"})
    assert (result.stdout, result.stderr) == ("libm.so.6:libdl.so.2\nhello\n", "")


LOCKER = """
import fcntl, os, sys
way, access, number = sys.argv[1:]
os.dup2(first := os.open("child", getattr(os, access)), int(number))
os.close(first)
fcntl.lockf(int(number), fcntl.LOCK_SH if access == "O_RDONLY" else fcntl.LOCK_EX)
words = ["./child", f"/proc/{os.getpid()}/fdinfo/{number}"]
try:
    os.execv(words[0], words) if way == "exec" else os.waitpid(os.posix_spawn(words[0], words, os.environ), 0)
except OSError:  # it is open for writing
    print(open(words[1]).read())
"""
PRINTER = r"""
#include <stdio.h>
int main(int count, char **words) {
    FILE *file = fopen(words[count - 1], "r");
    for (int next; (next = getc(file)) != EOF;)
        putchar(next);
}
"""


@pytest.mark.parametrize("way, access, number, flags", [
    ("exec", "O_RDONLY", 9, []), ("spawn", "O_RDONLY", 255, []), ("spawn", "O_RDONLY", 1000, []),
    ("spawn", "O_WRONLY", 63, []), ("exec", "O_RDONLY", 9, ["-fsanitize=address"])])
def test_a_lock_on_the_program_that_is_started_stays(lab, with_us, way, access, number, flags):
    compile_child(lab, PRINTER, "gcc", *flags)
    (lab.folder / "locker.py").write_text(LOCKER)
    script = f"{sys.executable} locker.py {way} {access} {number}"
    if flags and "POSIX" not in outcome(lab, lab.call, script):
        pytest.skip("this sanitizer does not work on this kernel")
    assert re.search(r"^lock:.* POSIX ", outcome(lab, with_us, script), re.MULTILINE)


def test_a_lock_on_a_script_with_a_sanitized_interpreter_stays(lab, with_us):
    compile_child(lab, PRINTER, "gcc", "-fsanitize=address")
    (lab.folder / "child").rename(lab.folder / "interpreter")
    (lab.folder / "child").write_text("#!./interpreter\n")
    (lab.folder / "child").chmod(0o755)
    (lab.folder / "locker.py").write_text(LOCKER)
    script = f"{sys.executable} locker.py exec O_RDONLY 9"
    if "POSIX" not in outcome(lab, lab.call, script):
        pytest.skip("this sanitizer does not work on this kernel")
    assert re.search(r"^lock:.* POSIX ", outcome(lab, with_us, script), re.MULTILINE)


RACER = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
static _Atomic int done, lost;
static void *keep_locking(void *path) {
    for (int file = open(path, O_RDONLY); !done; usleep(300)) {
        struct flock found = {.l_type = F_WRLCK};
        fcntl(file, F_SETLK, &(struct flock){.l_type = F_RDLCK});
        usleep(300);
        lost += fcntl(file, F_OFD_GETLK, &found) != 0 || found.l_type == F_UNLCK;
        fcntl(file, F_SETLK, &(struct flock){.l_type = F_UNLCK});
    }
    return NULL;
}
int main(int count, char **words) {
    pthread_t thread;
    if (count == 1 || pthread_create(&thread, NULL, keep_locking, words[0]) != 0)
        return 1;
    for (pid_t child, i = 0; i < 300; i++)
        if (posix_spawn(&child, words[0], NULL, NULL, (char *[]){words[0], NULL}, environ) != 0 ||
            wait(NULL) < 0)
            return 1;
    done = 1;
    pthread_join(thread, NULL);
    printf("%d lost\n", lost);
}
"""


def test_a_lock_that_another_thread_takes_meanwhile_stays(lab, library):
    compile_child(lab, RACER, "gcc", "-pthread")
    assert outcome(lab, lab.call, LD_PRELOAD=library) == "0 lost\nstatus 0\n"


def test_a_brief_command_that_never_calls_has_its_high_water_mark(lab):
    source = """#include <string.h>\n#include <unistd.h>\nchar block[16 << 20];
                int main() { memset(block, 1, sizeof block); usleep(15000); }"""
    compile_child(lab, source, "gcc", "-fsanitize=leak")
    if lab.call(["./child"]).returncode != 0:
        pytest.skip("this sanitizer does not work on this kernel")
    # A busy machine may keep the recorder from a glance.
    assert any(lab.run(["./child"], "--force").returncode == 0 and
               lab.column("SELECT max(high_water_bytes) FROM processes")[0] >= 16 << 20 for _ in range(3))


def test_a_32_bit_child_is_spared_beside_pipes_files_and_other_locks(lab, with_us):
    expected = compile_for_32_bits(lab)
    assert outcome(lab, with_us, "echo | flock -F child env ./child 7<child 8>log") == expected


def test_a_musl_program_passes_over_the_library_and_takes_the_next_preload(lab, library):
    expected = compile_for_musl(lab)
    lab.call(["musl-gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", "next.so"], check=True,
             input='int puts(const char *);\n__attribute__((constructor)) void greet(void) { puts("next"); }')
    script = f"env LD_PRELOAD={library}:./next.so ./child 'a b' ''"
    assert outcome(lab, lab.call, script) == "next\n" + expected


def test_a_musl_child_is_spared_a_library_that_is_named_without_its_folder(lab, build):
    expected = compile_for_musl(lab)
    assert outcome(lab, lab.call, LD_PRELOAD="libglassheap.so", LD_LIBRARY_PATH=str(build)) == expected


def test_a_musl_child_of_a_static_program(lab, program, with_us):
    expected = compile_for_musl(lab)
    assert outcome(lab, with_us, f"{program('static_starter')} execv ./child") == expected


def test_the_children_of_a_musl_child_are_recorded(lab):
    compile_for_musl(lab)
    compile_child(lab, '#include <stdlib.h>\nint main() { return system(getenv("NEXT")) + 3; }', "musl-gcc")
    assert outcome(lab, lab.run, NEXT=f"{lab.program} hold 3 mark below") == "status 3\n"
    assert holds(lab.marks()["below"], 3)


@pytest.mark.parametrize("is_linked", [True, False])
@pytest.mark.parametrize("position", ["-pie", "-no-pie", "-fPIC"])
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_the_decoys_for_musl_change_nothing_on_glibc(lab, build, library, linker, position, is_linked):
    flags = [f"-L{build}", f"-Wl,--no-as-needed,-rpath,{build}", "-lglassheap"] if is_linked else []
    compile_child(lab, STREAM_USER, "gcc", f"-fuse-ld={linker}", position, *flags)
    preload = "" if is_linked else library
    assert outcome(lab, lab.call, "echo a | ./child", LD_PRELOAD=preload) == "a b 1\nstatus 0\n"
    needs = lab.call(["readelf", "--wide", "--dyn-syms", "child"]).stdout
    assert re.search(r" stdin@GLIBC_", needs) and re.search(r" __libc_start_main@GLIBC_", needs)


def test_a_debugger_finds_libcs_stream_behind_the_decoy(lab, library):
    compile_child(lab, GREETER, "gcc")
    steps = [f"set environment LD_PRELOAD={library}", "break main", "run",
             "print *(void **)&stdin == &_IO_2_1_stdin_"]
    assert "$1 = 1\n" in lab.call(["gdb", "-batch", *(f"-ex={step}" for step in steps), "./child"]).stdout


@pytest.mark.parametrize("file", ["text", "folder", "pipe", "missing", "endless", "cut"])
def test_what_is_no_program_fails_or_runs_as_it_does_without_us(lab, program, with_us, file):
    (lab.folder / "folder").mkdir()
    os.mkfifo(lab.folder / "pipe", 0o755)
    for name, content in [("text", b"echo $1\n"), ("endless", b"#!./endless\n"),
                          ("cut", b"\x7fELF\2" + b"\xff" * 70)]:
        (lab.folder / name).write_bytes(content)
        (lab.folder / name).chmod(0o755)
    ways = " ".join(way for way in [*WAYS, "old_posix_spawn"] if (way, file) != ("fexecve", "pipe"))
    script = f"for way in {ways}; do PATH=. {program('starter')} $way ./{file}; echo $?; done"
    assert outcome(lab, with_us, script) == outcome(lab, lab.call, script)


def test_a_program_that_needs_the_library_by_name_gets_one_copy(lab, library):
    (lab.folder / "lib").mkdir()
    shutil.copy(library, lab.folder / "lib")
    compile_child(lab, '#include <stdlib.h>\nint main() { return system("cat /proc/$PPID/maps"); }', "gcc",
                  f"-L{lab.folder}/lib", f"-Wl,--no-as-needed,-rpath,{lab.folder}/lib", "-lglassheap")
    assert set(re.findall(r"\S+/libglassheap\.so", lab.run(["./child"]).stdout)) == {str(library)}


@pytest.mark.skipif(not shutil.which("ld.gold"), reason="needs gold")
def test_a_program_that_gold_linked_to_our_posix_spawn(lab, build):
    compile_child(lab, "#include <spawn.h>\nvoid *volatile kept = posix_spawn;\nint main() { return 3; }",
                  "gcc", "-fuse-ld=gold", f"-L{build}", f"-Wl,--no-as-needed,-rpath,{build}", "-lglassheap")
    assert outcome(lab, lab.run) == "status 3\n"
