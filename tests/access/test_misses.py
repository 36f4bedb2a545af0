"""`glassheap cc --misses`: the curve against an exact simulation, its sites, and its reports."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from esan_text import MIB_LINES, reports_in, run
from miss_curves import (HERE, TOLERANCE, curve_of, exact_curve, printed_curves, recorded_working_set,
                         worst_error)

KIB, MIB = 1 << 10, 1 << 20
BUILDS = ["--misses gcc -O2", "--misses clang-19 -O2"]
# The pattern, its lines, and its accesses.
PATTERNS = [
    "uniform 300 3000", "cycle 100 5000", "zipf 4000 30000", "once 200000 200000",
    "cycle 60 1000000", "cycle 66 1000000", "cycle 16380 2000000", "cycle 16386 2000000",
    "back_and_forth 20000 1000000", "words 50000 4000000", "stride 65536 1000000", "uniform 30000 1000000",
    "zipf 200000 1000000", "hot 20000 2000000", "repeats 3000 500000", "straddles 1000 1000000",
    "copies 4000 200000", "phases 40000 3000000", "threads 5000 2000000", "brief_threads 2000 1000000"]


@pytest.fixture(scope="module")
def exact(program):
    """exact("cycle 64 1000") gives the curve of the accesses in the pattern's source."""
    curves = {}

    def curve(pattern):
        if pattern not in curves:
            curves[pattern] = exact_curve(program("access_exact_lru"), *pattern.split())[1]
        return curves[pattern]

    return curve


def test_the_simulator_gives_what_theory_does(exact):
    assert exact("cycle 64 6400")[4 * KIB] == 0.01
    assert exact("cycle 65 6500")[4 * KIB] == 1
    assert exact("cycle 65 6500")[8 * KIB] == 0.01
    assert exact("uniform 1024 1000000")[16 * KIB] == pytest.approx(0.75, abs=0.005)


@pytest.mark.parametrize("command", BUILDS)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_curve_is_that_of_an_exact_simulation(instrument, exact, command, pattern):
    curve, = printed_curves(run(instrument("patterns.c", command), *pattern.split()).stderr)
    assert worst_error(curve, exact(pattern)) < TOLERANCE


@pytest.mark.parametrize("command", [
    "--misses --no-lto gcc -O2", "--misses gcc -O2 -static", "--misses clang-14 -O2",
    "--misses --fields gcc -O2", "--misses --fields clang-19 -O2"])
def test_other_builds_give_the_same_curve(build, instrument, exact, command):
    pattern = "phases 40000 3000000"
    done = run(instrument("patterns.c", command), *pattern.split(), PATH=str(build))
    curve, = printed_curves(done.stderr)
    assert worst_error(curve, exact(pattern)) < TOLERANCE


def test_curve_does_not_depend_on_the_periods(instrument):
    """Shorter periods are what a slower program sees. The padding keeps the arguments on the same lines."""
    command = instrument("patterns.c", BUILDS[0]), "zipf", "200000", "5000000"
    curves = [printed_curves(run(*command, ESAN_OPTIONS=options, PADDING="x" * (20 - len(options))).stderr)
              for options in ("sample_freq=1", "sample_freq=1000", "record_snapshots=0")]
    assert curves[0] == curves[1] == curves[2] != []


@pytest.fixture
def life(instrument):
    return instrument("miss_life.c", BUILDS[0])


def test_working_set_is_measured_too(life):
    report, = reports_in(run(life, "pauses").stderr)
    assert MIB_LINES <= report.total < MIB_LINES + 60
    assert 3 * MIB_LINES <= sum(report.series[0]) < 3 * MIB_LINES + 60 * report.samples


def test_report_in_words_in_mid_run_and_at_exit(life):
    text = run(life, "phases").stderr
    first, last = re.findall(r"Cache misses: (.*)", text)
    assert first in ("99.9% of accesses hit in 24 KiB", "99.9% of accesses hit in 26 KiB")
    assert last == "99% of accesses hit in 1.5 MiB"
    assert re.search(r"3\.\d M +1\.5 MiB +3\.\d M +3\.\d M +25 k  make_table \(miss_life\.c:\d+\)", text)


def check_sites(working_set):
    """Against what use_sites does."""
    sites = {site["function"] or site["name"]: site for site in working_set["misses"]["sites"]}
    total, sizes = working_set["misses"]["accesses"], list(curve_of(working_set))
    for name, touched, rounds in [("make_table", 6 * MIB, 10), ("make_index", 512 * KIB, 100),
                                  ("make_successor", 512 * KIB, 30), ("make_node", 2 * KIB, 20000),
                                  ("globals", 128 * KIB, 100), ("stacks", 256 * KIB, 40)]:
        site, lines = sites[name], touched // 64
        assert site["touched_bytes"] == pytest.approx(touched, rel=0.25, abs=16 * KIB), name
        assert site["accesses"] == pytest.approx(lines * rounds, abs=total / 100), name
        for size, misses in zip(sizes, site["misses"], strict=True):
            if size != touched:
                expected = lines * (rounds if size < touched else 1)
                assert misses == pytest.approx(expected, abs=total / 100), name
    assert sites["make_table"]["first_touches"] == 6 * MIB // 64
    assert sites["other memory"]["touched_bytes"] == pytest.approx(3 * MIB + 64 * KIB, rel=0.01)
    assert working_set["misses"]["sites"][0]["function"] == "make_table"
    source = (HERE / "miss_life.c").read_text().splitlines()
    inner = source.index("    char *block = malloc(bytes);") + 1
    outer = source.index("        blocks[i] = make_small(24);") + 1
    neighbours = [site for site in working_set["misses"]["sites"] if site["function"] == "make_small"]
    assert [(site["line"], os.path.basename(site["file"])) for site in neighbours] == [(inner, "miss_life.c")]
    assert f" from use_neighbours (miss_life.c:{outer}) " in neighbours[0]["name"]
    assert neighbours[0]["accesses"] == pytest.approx(8192 * 20, rel=0.1)


@pytest.mark.parametrize("command", BUILDS)
def test_sites_in_a_recording(glassheap, instrument, tmp_path, command):
    recording = tmp_path / "sites.ghr"
    working_set = recorded_working_set(glassheap, recording, instrument("miss_life.c", command))
    check_sites(working_set)
    assert list(curve_of(working_set)) == [4096 << n for n in range(19)]
    assert re.search(r"(?s)Cache misses: 90% of accesses hit in .*make_table \(miss_life\.c:",
                     run(glassheap, "report", recording, "--at", "end").stdout)


def test_sites_of_a_running_process(glassheap, life):
    with subprocess.Popen([life, "waits"], stdout=subprocess.PIPE, text=True) as process:
        try:
            pid = process.stdout.readline().strip()
            report = json.loads(run(glassheap, "report", pid, "--json").stdout)
            text = run(glassheap, "report", pid).stdout
        finally:
            process.send_signal(signal.SIGKILL)
    check_sites(report["working_set"])
    assert report["rss"]["parts"]["shadow"] < 8 * MIB
    assert "Cache misses: " in text and "make_index (miss_life.c:" in text


def touched_by_site(text):
    rows = re.findall(r"(?m)^ .* ([\d.]+ \wiB) .*\d(?: \w)?  (\w+)", text)
    return {site: touched for touched, site in rows}


def test_addresses_that_leave_the_heap_lose_their_site(life):
    touched = touched_by_site(run(life, "reuses").stderr)
    assert "make_table" not in touched
    assert (touched["other"], touched["reuses"]) == ("4.0 MiB", "3.0 MiB")


def test_addresses_of_a_closed_module_are_no_longer_globals(glassheap, tmp_path):
    (tmp_path / "plugin.c").write_text("char table[8 << 20];")
    (tmp_path / "main.c").write_text("""#include <dlfcn.h>
        #include <sys/mman.h>
        int main(int count, char **words) {
            void *plugin = dlopen(words[count - 1], RTLD_NOW);
            volatile char *table = dlsym(plugin, "table");
            for (long at = 0; at < 1 << 20; at += 64) table[at] = 1;
            dlclose(plugin);
            table = mmap((void *)((long)(table + (4 << 20)) & -(1L << 20)), 2 << 20, PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
            for (long at = 0; at < 2 << 20; at += 64) table[at] = 1;
        }""")
    compiler = glassheap, "cc", *BUILDS[0].split()
    run(*compiler, "-fPIC", "-shared", tmp_path / "plugin.c", "-o", tmp_path / "plugin.so")
    run(*compiler, tmp_path / "main.c", "-o", tmp_path / "main")
    touched = touched_by_site(run(tmp_path / "main", tmp_path / "plugin.so").stderr)
    assert (touched["globals"], touched["other"]) == ("1.0 MiB", "2.0 MiB")


def test_blocks_keep_their_sites_in_a_coroutine(life):
    assert touched_by_site(run(life, "coroutine").stderr)["make_index"] == "512 KiB"


def test_no_curve_without_the_flag(glassheap, instrument, tmp_path):
    program = instrument("life.c", "gcc -O2")
    working_set = recorded_working_set(glassheap, tmp_path / "plain.ghr", program, "forks")
    assert working_set["miss_curve"] is None and working_set["misses"] is None


def test_forked_child_starts_with_an_empty_cache_and_keeps_the_sites(life):
    text = run(life, "forks").stderr
    child, parent = printed_curves(text)
    assert (child[256 * KIB], child[MIB]) == pytest.approx((1, 0.1), abs=TOLERANCE)
    assert (parent[MIB], parent[8 * MIB]) == pytest.approx((1, 6.5 / 24.5), abs=TOLERANCE)
    assert re.findall(r"make_\w+", text.split("Cache misses")[1]) == ["make_index"]


@pytest.mark.parametrize("command", BUILDS)
def test_signal_handlers_may_touch_and_report(instrument, command):
    _, curve = printed_curves(run(instrument("miss_life.c", command), "signals").stderr)
    assert (curve[2 * MIB], curve[8 * MIB]) == pytest.approx((1, 0), abs=0.06)


def test_modules_of_different_modes_share_a_process(glassheap, tmp_path):
    """Only the one that is built with --misses is in the curve, whoever touched its lines before."""
    (tmp_path / "scan.c").write_text("""void NAME(volatile char *memory, long bytes) {
        for (long at = 0; at < bytes * 10; at += 64) memory[at % bytes] = 1; }""")
    (tmp_path / "main.c").write_text("""#include <dlfcn.h>
        #include <stdlib.h>
        void own(char *, long), fields(char *, long);
        int main(int count, char **words) {
            void (*misses)(char *, long) = dlsym(dlopen(words[count - 1], RTLD_NOW), "misses");
            char *memory = aligned_alloc(64, 4 << 20);
            own(memory, 3 << 20), fields(memory, 4 << 20), misses(memory, 768 << 10);
        }""")
    for mode in ("fields", "misses"):
        run(glassheap, "cc", f"--{mode}", "gcc", "-O2", "-fPIC", "-shared", f"-DNAME={mode}",
            tmp_path / "scan.c", "-o", tmp_path / f"{mode}.so")
    inputs = [tmp_path / name for name in ("main.c", "scan.c", "fields.so")]
    run(glassheap, "cc", "gcc", "-O2", "-DNAME=own", *inputs, "-o", tmp_path / "main")
    text = run(tmp_path / "main", tmp_path / "misses.so").stderr
    curve, = printed_curves(text)
    assert (curve[512 * KIB], curve[MIB]) == pytest.approx((1, 0.1), abs=TOLERANCE)
    assert 4 * MIB_LINES <= reports_in(text)[0].total < 4 * MIB_LINES + 60
    assert re.search(r"768 KiB .* main\n", text)


def test_curve_without_the_command(instrument, tmp_path):
    program = shutil.copy(instrument("patterns.c", "--misses gcc -O2 -static"), tmp_path)
    text = run(program, "cycle", "100", "5000", PATH=str(tmp_path)).stderr
    assert "could not be run" in text
    (small, _), (large, _) = re.findall(r"([\d.]+)% of accesses miss in ([48])\.0 KiB", text)
    assert float(small) > 97 and float(large) < 3


def test_bad_input_to_the_command(glassheap):
    done = subprocess.run([glassheap, "cc", "--name-misses", "1"], input="x" * 500000, capture_output=True,
                          text=True)
    assert done.returncode == 1 and "no miss curve" in done.stderr
