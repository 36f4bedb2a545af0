"""The functions of libc that the library stands in front of work wherever libc's own do."""

import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
guarding_or_not = pytest.mark.parametrize("options", ["", "guard_bytes=1"])


@pytest.fixture
def shell(tmp_path):
    def run(command, env=None):
        done = subprocess.run(command, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True,
                              timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
    return run


@guarding_or_not
def test_calls_before_the_library_is_relocated(shell, preloaded, options):
    shell(f"gcc -O1 -w -shared -fPIC -fno-plt -Wl,-z,now {HERE}/early_calls.c -o libearly.so")
    shell("echo 'int early(void); int main(void) { return early(); }' | gcc -xc - -xnone ./libearly.so")
    shell("./a.out")
    shell("./a.out", preloaded(options))


def test_a_static_program_keeps_its_choice_of_siginterrupt(shell, build, tmp_path):
    (tmp_path / "main.c").write_text("""#include <signal.h>
        #include <stdlib.h>
        static void handler(int number) {}
        int main(void) {
            struct sigaction alarm, other;
            free(malloc(1));
            siginterrupt(SIGALRM, 1);
            signal(SIGALRM, handler), signal(SIGUSR1, handler);
            sigaction(SIGALRM, 0, &alarm), sigaction(SIGUSR1, 0, &other);
            return alarm.sa_flags & SA_RESTART || !(other.sa_flags & SA_RESTART);
        }""")
    shell(f"gcc -w -static -pthread main.c {build}/libglassheap.a && ./a.out")


@guarding_or_not
def test_a_later_preload_that_chains_finds_the_default_action(shell, preloaded, tmp_path, options):
    (tmp_path / "chain.c").write_text("""#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <signal.h>
        struct sigaction replaced;
        int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
            int (*next)(int, const void *, void *) = dlsym(RTLD_NEXT, "sigaction");
            if (action)
                next(number, 0, &replaced);
            return next(number, action, old);
        }""")
    (tmp_path / "main.c").write_text("""#include <signal.h>
        extern struct sigaction replaced;
        static void handler(int number) {}
        int main(void) {
            sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler}, 0);
            return replaced.sa_handler != SIG_DFL;
        }""")
    shell("gcc -shared -fPIC chain.c -o libchain.so && gcc main.c ./libchain.so")
    shell("./a.out", preloaded(options))


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_a_debugger_keeps_its_watchpoints(shell, library, tmp_path):
    (tmp_path / "main.c").write_text("""#include <stdlib.h>
        int watched;
        void ready(void) {}
        int main(void) { void *block = malloc(40); ready(); watched = 7; free(block); }""")
    shell("gcc -g main.c")

    def is_seen(options):
        wrapper = f"set exec-wrapper env LD_PRELOAD={library} GLASSHEAP_OPTIONS={options}"
        return "New value = 7" in shell(f"gdb -batch -nx -ex '{wrapper}' -ex 'break ready' -ex run"
                                        " -ex 'watch watched' -ex continue ./a.out; true")
    if not is_seen(""):
        pytest.skip("gdb cannot watch here")
    assert is_seen("guard_bytes=1")
