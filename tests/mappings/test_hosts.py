"""The wrappers of mmap and its relatives harm no program."""

import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SCENARIOS = ["results_and_errors", "no_addresses_left", "in_handlers_and_across_fork",
             "while_the_world_is_stopped", "while_malloc_is_disabled", "in_a_vfork_child", "on_a_small_stack"]


@pytest.mark.parametrize("name", SCENARIOS + ["fill_a_hole"])
def test_the_scenarios_describe_glibc(passes, name):
    passes("mappings_calls", name, LD_PRELOAD="")


@pytest.mark.parametrize("options", ["", "sample_bytes=1", "sample_bytes=0"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_preloaded(passes, name, options):
    passes("mappings_calls", name, options=options)


@pytest.mark.parametrize("program_name", ["mappings_linked", "mappings_static"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_linked_with_the_archive(passes, program_name, name):
    passes(program_name, name, options="sample_bytes=1", LD_PRELOAD="")


@pytest.mark.parametrize("options", ["", "sample_bytes=1"])
def test_holes_stay_empty(passes, options):
    passes("mappings_calls", "fill_a_hole", options=options)


def test_its_memory_is_bounded(passes):
    passes("mappings_calls", "many_pieces", 600000, options="sample_bytes=1")


@pytest.mark.parametrize("order", ["{library} {other}", "{other} {library}"])
def test_another_preload_sees_every_call(passes, library, program, order):
    other = program("mappings_wrapper.so")
    alone = passes("mappings_calls", "results_and_errors", LD_PRELOAD=other)
    assert "0" not in alone.split()
    both = order.format(library=library, other=other)
    assert passes("mappings_calls", "results_and_errors", LD_PRELOAD=both) == alone


@pytest.mark.parametrize("order", ["{library} {other}", "{other} {library}"])
@pytest.mark.parametrize("other", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"])
def test_beside_another_allocator(passes, library, order, other):
    passes("mappings_calls", "in_handlers_and_across_fork", options="sample_bytes=1",
           LD_PRELOAD=order.format(library=library, other=other))


def test_a_call_before_the_library_is_relocated(cli, preloaded):
    (cli.folder / "early.c").write_text("""#include <sys/mman.h>
        static int good(void) { return 0; }
        static int bad(void) { return 1; }
        static void *choose(void) {
            void *start = mmap(0, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            return start != MAP_FAILED && munmap(start, 1) == 0 ? good : bad;
        }
        static int chosen(void) __attribute__((ifunc("choose")));
        int early(void) { return chosen(); }""")
    (cli.folder / "main.c").write_text("int early(void); int main(void) { return early(); }")
    cli.shell("gcc -shared -fPIC -fno-plt -Wl,-z,now early.c -o libearly.so;"
              "gcc main.c ./libearly.so -o main")
    assert subprocess.run(["./main"], cwd=cli.folder, env=preloaded(), timeout=60).returncode == 0


@pytest.mark.parametrize("compiler, sanitizer", [("gcc", "address"), ("clang-19", "address"),
                                                 ("clang-19", "thread"), ("clang-19", "memory")])
def test_under_a_sanitizer(cli, preloaded, compiler, sanitizer):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    cli.shell(f"{compiler} -fsanitize={sanitizer} {HERE}/churn.c -o churn")
    done = subprocess.run(["./churn", "2000", "8192", "8192", "100"], cwd=cli.folder, env=preloaded(),
                          capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
