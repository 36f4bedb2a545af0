"""The working set by cache line: totals, series, mid-run reports, and the life of the sampler."""

import json
import os
import signal
import subprocess
import time

import pytest
from esan_text import FEW_LINES, MIB_LINES, reports_in, run

COMPILERS = ["gcc", "clang-14", "clang-19"]
BUILDS = [f"{compiler} {level}" for compiler in COMPILERS for level in ("-O0", "-O2")]
FAST = "sample_freq=1:snapshot_step=1"


@pytest.fixture
def life(instrument):
    return instrument("life.c", "gcc -O2")


@pytest.mark.parametrize("command", BUILDS + ["gcc -O2 -fno-pie -no-pie", "gcc -O2 -static"])
@pytest.mark.parametrize("arguments", [[], ["heap"]])
def test_total_survives_munmap_and_free(instrument, command, arguments):
    done = run(instrument("lines.c", command), *arguments)
    totals = [report.total for report in reports_in(done.stderr)]
    assert len(totals) == 2
    assert all(524288 <= total <= 524299 for total in totals), totals
    assert "the total working set size: 32 MB (" in done.stderr


@pytest.mark.parametrize("command", BUILDS + [
    "gcc -O2 -D_FORTIFY_SOURCE=2", "gcc -O2 -fPIC", "--no-lto gcc -O2", "--fields gcc -O2"])
@pytest.mark.parametrize("scenario", [
    "scatter 1", "scatter 2", "edges", "operands", "atomics", "copies", "strings", "files"])
def test_lines_equal_the_model(instrument, command, scenario):
    done = run(instrument("lines.c", command), *scenario.split())
    first, second, _ = reports_in(done.stderr)
    assert second.total - first.total == int(done.stdout) > 0


def test_same_source_runs_without_glassheap(program, preloaded):
    assert run(program("access_lines")).stderr == ""
    assert run(program("access_lines"), **preloaded()).stderr == ""


def test_default_periods(instrument):
    report = reports_in(run(instrument("lines.c", "gcc -O2")).stderr)[0]
    assert report.periods == ["20 ms", "80 ms", "320 ms", "1280 ms", "5120 ms", "20 sec", "81 sec", "327 sec"]


def test_all_eight_series_fill_and_reports_disturb_none(life):
    first, middle, last = reports_in(run(life, "periods", "256", ESAN_OPTIONS=FAST).stderr)
    assert MIB_LINES <= first.total < MIB_LINES + FEW_LINES
    assert 3 * MIB_LINES <= middle.total <= last.total < 3 * MIB_LINES + FEW_LINES
    assert [len(series) for series in last.series] == [min(last.samples >> n, 1024) for n in range(8)]
    assert middle.series[0] == last.series[0][:middle.samples]
    # Every line counts once in each period in which it was touched, and 2 MiB were touched in two.
    assert 5 * MIB_LINES <= sum(last.series[0]) < 5 * MIB_LINES + FEW_LINES * last.samples
    assert sum(last.series[7]) >= 3 * MIB_LINES
    assert last.series[0][-1] < FEW_LINES
    for faster, slower in zip(last.series, last.series[1:]):
        for index, lines in enumerate(slower):
            halves = faster[2 * index:2 * index + 2]
            assert max(halves) <= lines <= sum(halves)


@pytest.mark.parametrize("command", ["gcc -O2", "clang-19 -O2"])
def test_both_lines_of_a_straddle_count_in_every_period(instrument, command):
    (report,) = reports_in(run(instrument("life.c", command), "straddles").stderr)
    assert 2 * MIB_LINES <= report.total < 2 * MIB_LINES + FEW_LINES
    assert 6 * MIB_LINES <= sum(report.series[0]) < 6 * MIB_LINES + FEW_LINES * report.samples


def test_ring_says_when_it_wrapped(life):
    last = reports_in(run(life, "periods", "1100", ESAN_OPTIONS=FAST).stderr)[-1]
    assert last.wrapped[0] and not last.wrapped[7]
    assert len(last.series[0]) == 1024
    assert last.total >= 3 * MIB_LINES


def test_without_snapshots_there_is_only_the_total(instrument):
    reports = reports_in(run(instrument("lines.c", "gcc -O2"), ESAN_OPTIONS="record_snapshots=0").stderr)
    assert [(report.samples, report.series) for report in reports] == [(None, [])] * 2
    assert 524288 <= reports[1].total <= 524299


def test_longer_lines(instrument):
    done = run(instrument("lines.c", "gcc -O2"), ESAN_OPTIONS="cache_line_size=256")
    assert 131072 <= reports_in(done.stderr)[1].total <= 131083
    assert "32 MB" in done.stderr


def test_threads_lose_no_line_and_reports_do_not_mix(life):
    reports = reports_in(run(life, "threads", ESAN_OPTIONS=FAST).stderr)
    totals = [report.total for report in reports]
    assert len(totals) == 17 and totals == sorted(totals)
    assert 16 * MIB_LINES <= totals[-1] < 16 * MIB_LINES + FEW_LINES
    assert sum(reports[-1].series[0]) >= 16 * MIB_LINES - FEW_LINES


def test_forked_child_has_its_own_figures_and_sampler(life):
    child, parent = reports_in(run(life, "forks").stderr)
    assert child.pid != parent.pid
    assert MIB_LINES <= child.total < MIB_LINES + FEW_LINES
    assert MIB_LINES <= sum(child.series[0]) < 2 * MIB_LINES
    assert 4 * MIB_LINES <= parent.total < 4 * MIB_LINES + FEW_LINES


@pytest.mark.parametrize("command", ["gcc -O2", "--fields gcc -O2"])
def test_signals_children_and_descriptors_stay_the_programs(instrument, command):
    assert len(reports_in(run(instrument("life.c", command), "signals").stderr)) == 2


@pytest.mark.parametrize("options", ["", "profile_memory=/dev/null"])
def test_process_ends_with_its_last_thread(life, options):
    done = run(life, "leaves", GLASSHEAP_OPTIONS=options)
    assert done.stdout == "last thread\n"
    assert reports_in(done.stderr)[0].total >= MIB_LINES


def test_address_space_limit_is_named(life):
    done = run("sh", "-c", f"ulimit -v 1000000; exec {life} forks", status=1)
    assert "ulimit -v" in done.stderr and "shadow" in done.stderr


def test_report_goes_to_log_path(instrument, tmp_path):
    log = tmp_path / "log"
    assert run(instrument("lines.c", "gcc -O2"), GLASSHEAP_OPTIONS=f"log_path={log}").stderr == ""
    assert len(reports_in(log.read_text())) == 2


def report_when(glassheap, holds, *arguments):
    """Asks for the JSON report until it satisfies `holds`."""
    deadline = time.monotonic() + 120
    while True:
        done = subprocess.run([glassheap, "report", *arguments, "--json"], capture_output=True, text=True)
        if done.returncode == 0 and holds(json.loads(done.stdout)):
            return json.loads(done.stdout)
        assert time.monotonic() < deadline, done.stderr + done.stdout[:2000]
        time.sleep(0.1)


def has_all_lines(report):
    return (report.get("working_set") or {}).get("total_bytes", 0) > 23 << 20


def has_them_in_its_series(report):
    """A period joins the series only when it ends."""
    return has_all_lines(report) and sum(report["working_set"]["series"][0]["bytes"]) > 23 << 20


def test_live_report_and_recording_after_sigkill(glassheap, life, tmp_path):
    recording = str(tmp_path / "served.ghr")
    with subprocess.Popen([glassheap, "run", "-o", recording, "--", life, "serves"], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as recorder:
        pid = int(recorder.stdout.readline())
        try:
            live = report_when(glassheap, has_all_lines, str(pid))
            report_when(glassheap, has_them_in_its_series, recording, "--at", "end")
        finally:
            os.kill(pid, signal.SIGKILL)
    assert live["threads"]["live"] == 1
    assert 23 << 20 < live["rss"]["parts"]["shadow"] * 64 / 5 < 80 << 20
    stored = json.loads(run(glassheap, "report", recording, "--json").stdout)["working_set"]
    assert stored["granularity"] == 64
    assert stored["total_bytes"] == pytest.approx(live["working_set"]["total_bytes"], abs=FEW_LINES * 64)
    assert [series["period_ms"] for series in stored["series"]] == [20 << 2 * n for n in range(8)]
    assert sum(stored["series"][0]["bytes"]) > 23 << 20
    assert "Working set" in run(glassheap, "report", recording).stdout


def test_cold_bytes_come_from_the_shadow(glassheap, life, tmp_path):
    def cold_share(report, function):
        sites = [site for site in report["sites"]
                 if function in [frame["function"] for frame in site["frames"]]]
        return sum(site["cold_bytes"] or 0 for site in sites) / (2048 * 4000)

    recording = str(tmp_path / "served.ghr")
    with subprocess.Popen([glassheap, "run", "--cold", "--sample-bytes", "16k", "-o", recording, "--", life,
                           "serves"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as recorder:
        pid = int(recorder.stdout.readline())
        try:
            report = report_when(glassheap, lambda one: cold_share(one, "make_cold") > 0.6,
                                 recording, "--at", "end")
        finally:
            os.kill(pid, signal.SIGKILL)
    assert cold_share(report, "make_hot") == 0
