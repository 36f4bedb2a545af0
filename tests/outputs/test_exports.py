"""`report --pprof`, `--folded` and `--prometheus` say what the JSON says, and real consumers read them."""

import gzip
import json
import re

import pytest
from consumers import MIB, Metrics, pprof, pprof_top


@pytest.fixture
def report(cli, recording):
    def run(*arguments):
        result = cli("report", recording, "--at", "end", *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout
    return run


def sum_of_sites(report, key):
    return sum(site[key] for site in json.loads(report("--json"))["sites"])


@pytest.mark.parametrize("sample_type, key, function, expected", [
    ("inuse_space", "live_bytes", "grow_cache", 16 * MIB),
    ("inuse_objects", "live_blocks", "keep_sessions", 2048),
    ("alloc_space", "allocated_bytes", "churn_buffers", 64 * MIB),
    ("alloc_objects", "allocated_blocks", "keep_sessions", 32768),
    ("pinned_space", "pinned_bytes", "keep_sessions", pytest.approx(7.5 * MIB, rel=0.25)),
])
def test_pprof_shows_the_same_totals(report, tmp_path, sample_type, key, function, expected):
    report("--pprof", tmp_path / "heap.pb.gz")
    total, functions = pprof_top(tmp_path / "heap.pb.gz", f"-sample_index={sample_type}")
    assert total == sum_of_sites(report, key)
    assert functions[function][1] == expected


def test_the_profile_has_gos_types_and_whole_frames(report, tmp_path):
    path = tmp_path / "heap.pb.gz"
    report("--pprof", path)
    assert b"contents of a block" not in gzip.decompress(path.read_bytes())
    raw = pprof("-raw", path)
    assert ("alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt] "
            "pinned_space/bytes resident_space/bytes\n") in raw
    assert re.search(r"new_entry \S+/subject.c:\d+.*\n +grow_cache \S+/subject.c:\d+", raw)
    assert re.search(r"/outputs_subject [0-9a-f]{16,} \[FN\]", raw)
    # Without these two, pprof cuts each path at the name of the folder that it runs in.
    listing = pprof("-list=new_entry", "-trim_path=/", "-source_path=/", path)
    assert re.search(r"16MB .*malloc\(ENTRY_BYTES\)", listing)


def test_profiles_of_two_runs_subtract(cli, subject, tmp_path):
    for name, growths in [("before", 1), ("after", 3)]:
        target = subject()
        target.tell(*["grow"] * growths)
        assert cli("report", target.pid, "--pprof", tmp_path / name).returncode == 0
    assert pprof_top(tmp_path / "after", "-base", tmp_path / "before")[0] == 32 * MIB


@pytest.mark.parametrize("weight, key, stack", [
    ([], "live_bytes", "main;grow_cache;new_entry"),
    (["--by", "allocated"], "allocated_bytes", "main;churn_buffers"),
    (["--by", "pinned"], "pinned_bytes", "main;keep_sessions"),
])
def test_folded_stacks(report, weight, key, stack):
    lines = [line.rsplit(" ", 1) for line in report("--folded", *weight).splitlines()]
    assert lines[0][0].endswith(stack)
    assert sum(int(figure) for _, figure in lines) == sum_of_sites(report, key)


def test_metrics_agree_with_the_json(report):
    metrics, snapshot = Metrics(report("--prometheus")), json.loads(report("--json"))
    assert metrics.values("rss_bytes", pid=snapshot["pid"]) == [snapshot["rss"]["total"]]
    assert sum(metrics.values("rss_part_bytes")) == snapshot["rss"]["total"]
    assert metrics.values("rss_part_bytes", part="heap_pinned") == [snapshot["rss"]["parts"]["heap_pinned"]]
    assert metrics.values("heap_live_bytes") == [snapshot["heap"]["live_bytes"]]
    assert metrics.values("site_live_bytes", function="new_entry") == [16 * MIB]
    assert sum(metrics.values("site_live_bytes")) == sum_of_sites(report, "live_bytes")
    assert metrics.values("site_cold_bytes") == []


def test_the_manual_lists_every_metric(root):
    special = (root / "src/cli/outputs/export/prometheus.c").read_text()
    model = (root / "src/cli/model/model.c").read_text()
    cgroup = ["cgroup_" + name for name in re.findall(r'CGROUP\(prefix, "\w+", (\w+)', model)]
    names = {*re.findall(r'^    \{"(\w+)",', special, re.M), *re.findall(r'METRIC\("(\w+)"', model), *cgroup,
             "cgroup_oom_kills_total", "serve_processes"}
    assert set(re.findall(r"^\| `glassheap_(\w+)`", (root / "docs/fleets.md").read_text(), re.M)) == names


def test_without_the_library_there_are_only_the_kernels_metrics(cli, start, tmp_path):
    target = start("cat")
    print("ready", file=target.stdin, flush=True)
    target.stdout.readline()
    metrics = Metrics(cli("report", target.pid, "--prometheus").stdout)
    assert metrics.values("process_info", heap="no_library") == [1]
    assert sum(metrics.values("rss_part_bytes")) == metrics.values("rss_bytes")[0] > 0
    assert not [name for name, _, _ in metrics.series if name.startswith(("heap", "site", "large"))]
    refused = cli("report", target.pid, "--pprof", tmp_path / "heap.pb.gz")
    assert refused.returncode == 1 and "does not use glassheap" in refused.stderr
    assert not (tmp_path / "heap.pb.gz").exists()


def test_with_sampling_off_there_are_no_stacks(cli, subject):
    result = cli("report", subject(options="sample_bytes=0:allow_inspect=1").pid, "--folded")
    assert (result.returncode, result.stdout) == (1, "") and "sample_bytes=0" in result.stderr


def test_a_profile_that_cannot_be_written(cli, recording, tmp_path):
    result = cli("report", recording, "--pprof", tmp_path / "missing/heap.pb.gz")
    assert result.returncode == 1 and "No such file or directory" in result.stderr


def test_the_first_mapping_of_a_profile_is_the_program(cli, subject, tmp_path):
    cli("report", subject().pid, "--pprof", tmp_path / "heap.pb.gz")
    assert re.search(r"^Mappings\n1: .*/outputs_subject ", pprof("-raw", tmp_path / "heap.pb.gz"), re.M)


def test_a_recording_of_an_instrumented_build_has_its_working_set(cli, root, tmp_path):
    cli("cc", "gcc", "-O1", root / "tests/web/particles.c", "-o", tmp_path / "particles")
    cli("run", "-o", tmp_path / "r.ghr", "--", tmp_path / "particles")
    touched = json.loads(cli("report", tmp_path / "r.ghr", "--json").stdout)["working_set"]["total_bytes"]
    metrics = Metrics(cli("report", tmp_path / "r.ghr", "--prometheus").stdout)
    assert metrics.values("touched_bytes_total") == [touched] and touched > 0
