"""Core files as a source."""

import gzip
import os
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest

EXACT = "sample_bytes=1"
SEGMENT = struct.Struct("<IIQQQQQQ")


def own_frame(site):
    return site["frames"][site["own_frame"]]


def functions(report):
    return {own_frame(site)["function"]: site["live_bytes"] for site in report["sites"] if site["frames"]}


def missing(report):
    return [(gap["address"], gap["bytes"], gap["cause"]) for gap in report["core"]["missing"]]


def lacks(report, address):
    return [cause for start, length, cause in missing(report) if start <= address < start + length]


def rewritten(core, change):
    data = bytearray(core.read_bytes())
    copy = core.with_name("rewritten")
    copy.write_bytes(change(data) or data)
    return copy


@pytest.mark.parametrize("options, name", [
    ("", "cored"), ("hardening=strict", "cored"), ("", "cored_static")])
def test_a_core_shows_what_the_process_did(tools, kind, options, name):
    steps = ["hoard", "block=300000", "block=5000000", "sleepers=2", "untouched=1000000"]
    with tools.start(*steps, options=f"{EXACT}:{options}", program=name) as subject:
        live = tools.json("report", subject.pid)
        report = tools.json("report", subject.source(kind))
    assert report["core"] == {"writer": kind, "signal": signal.SIGQUIT if kind == "kernel" else None,
                              "missing": []}
    for key in "pid", "name", "library_version", "threads":
        assert report[key] == live[key]
    for key in "live_bytes", "live_blocks":
        assert report["heap"][key] == live["heap"][key]
    assert functions(report) == functions(live) and functions(report)["hoard"] == 2000 * 1000
    assert {site["id"]: site["frames"] for site in report["sites"]} == {
        site["id"]: site["frames"] for site in live["sites"]}


def test_what_a_core_cannot_tell_is_null(tools, kind):
    core = tools.core(kind, "hoard", "untouched=1000000", options=EXACT)
    report = tools.json("report", core)

    def figures(value, key=""):
        if isinstance(value, dict):
            return [pair for name, item in value.items() for pair in figures(item, f"{key}.{name}")]
        if isinstance(value, list):
            return [pair for item in value for pair in figures(item, key)]
        return [(key, value)]

    words = "rss resident pinned retained pss swap private uptime _ago limit_bytes".split()
    unknown = [(key, value) for key, value in figures(report) if any(word in key for word in words)]
    assert len(unknown) > 20 and [pair for pair in unknown if pair[1] is not None] == []
    assert all(value < 2**62 for _, value in figures(report) if isinstance(value, int))
    text = tools.text("report", core)
    assert "does not say which pages were resident" in text and "EiB" not in text
    assert "only the moment" in tools.call("report", core, "--at", "peak", status=1).stderr


def test_the_exports_take_a_core(tools):
    core = tools.core("kernel", "hoard", options=EXACT)
    assert ";hoard 2000000" in tools.text("report", core, "--folded")
    assert "hoard" in tools.text("report", core, "--all")
    tools.call("report", core, "--pprof", "out.pb.gz")
    assert b"hoard" in gzip.decompress((tools.folder / "out.pb.gz").read_bytes())
    tools.call("report", core, "--html", "out.html")
    lines = tools.call("report", core, "--prometheus").stdout.splitlines()
    metrics = [line.rpartition(" ") for line in lines if not line.startswith("#")]
    assert any("hoard" in name and float(value) == 2000000 for name, _, value in metrics)
    assert not any("rss" in name or "resident" in name or float(value) > 2**60 for name, _, value in metrics)
    size = core.stat().st_size
    assert "would replace" in tools.call("report", core, "--html", core, status=1).stderr
    assert core.stat().st_size == size


def test_two_cores_can_be_compared(tools):
    before, after = tools.core("gcore", options=EXACT), tools.core("kernel", "hoard", options=EXACT)
    change = tools.json("diff", before, after)
    assert change["heap"]["live_bytes"]["change"] == 2000000 and change["rss"]["total"]["change"] is None
    assert tools.call("diff", before, after).stderr == ""
    assert "the live heap grew" in tools.call("diff", before, after, "--fail-over", "1M", status=1).stderr
    tools.call("diff", before, after, "--fail-over", "3M")
    plain = tools.core("kernel", LD_PRELOAD="")
    assert "cannot be judged" in tools.call("diff", plain, after, "--fail-over", "1M", status=2).stderr


@pytest.mark.parametrize("step, options, expected", [
    ("overflow_and_free=40", EXACT, {"access": "overflow_and_free", "allocated": "overflow_and_free"}),
    ("write_after_free=40", "guard_bytes=1",
     dict.fromkeys(["access", "freed", "allocated"], "write_after_free"))])
def test_a_misuse_leads_the_report_of_its_core(tools, step, options, expected):
    core = tools.core("kernel", step, options=options)
    report = tools.json("report", core)
    crash = report["crash"]
    assert {key: crash[key][0]["function"].partition(".")[0] for key in expected} == expected
    assert crash["kind"] == ("use_after_free" if "freed" in expected else "overflow")
    assert report["findings"][0]["kind"] == "misuse"
    first_lines = tools.call("report", core).stdout.splitlines()[:3]
    assert crash["what"] in first_lines[0] and f"(cored.c:{crash['access'][0]['line']})" in first_lines[2]


@pytest.mark.parametrize("blocks_before", [0, 5000])
@pytest.mark.parametrize("step, misuse, offset", [("write_after_free", "use_after_free", 32),
                                                  ("write_past_end", "overflow", 64)])
def test_a_core_names_the_fault_of_a_thread_that_blocks_signals(tools, step, misuse, offset, blocks_before):
    core = tools.core("kernel", f"block_signals={blocks_before}", f"{step}=64", options="guard_bytes=1")
    crash = tools.json("report", core)["crash"]
    assert (crash["kind"], crash["address"] - crash["block"]["address"]) == (misuse, offset)
    assert [crash[key][0]["function"] for key in ("access", "freed", "allocated") if crash[key]] == [step] * (
        3 if misuse == "use_after_free" else 2)
    source = Path(__file__).with_name("cored.c").read_text().splitlines()
    assert source[crash["access"][0]["line"] - 1].endswith("] = 1;")


def test_python_frames(tools, kind):
    script = tools.folder / "job.py"
    script.write_text("import time\ndef fill():\n    return [bytes(5000) for _ in range(100)]\n"
                      "kept = fill()\nprint('ready', flush=True)\ntime.sleep(300)\n")
    report = tools.json("report", tools.core(kind, script, program=sys.executable, options="sample_bytes=4k"))
    assert any(frame["language"] == "python" and frame["function"] == "fill" and frame["line"] == 3
               for site in report["sites"] for frame in site["frames"])


def test_binaries_from_another_machine(tools, kind):
    program = tools.folder / "bin" / "server"
    program.parent.mkdir()
    shutil.copy(tools.program("cored"), program)
    core = tools.core(kind, "hoard", program=program, options=EXACT)
    root = tools.folder / "root"
    shutil.copytree(program.parent, root / str(program.parent).lstrip("/"))
    (tools.folder / "flat").mkdir()
    program.rename(tools.folder / "flat" / "renamed")
    shutil.copy(tools.program("cored_static"), program)
    for wrong in [], ["--binaries", program.parent]:
        report = tools.json("report", core, *wrong)
        assert {(frame["function"], frame["why_unnamed"]) for site in report["sites"]
                for frame in site["frames"] if frame["module"] == str(program)} == {(None, "other_build")}
    assert "--binaries" in tools.text("report", core)
    for place in root, "flat", "flat/renamed":
        assert "hoard" in functions(tools.json("report", core, "--binaries", place))
    assert "hoard" in functions(tools.json("report", core, GLASSHEAP_DEBUG_PATH=str(root)))
    assert "absent" in tools.call("report", core, "--binaries", "absent", status=1).stderr


def test_a_file_without_a_build_id_must_be_older_than_the_core(tools, kind):
    program = shutil.copy(tools.program("cored_without_id"), tools.folder / "server")
    core = tools.core(kind, "hoard", program=program, options=EXACT)
    assert "hoard" in functions(tools.json("report", core))
    os.utime(program, (core.stat().st_mtime + 1,) * 2)
    assert "hoard" not in functions(tools.json("report", core))
    shutil.copy(tools.program("cored_static"), program)
    os.utime(program, (0, 0))
    assert not {"hoard", "main"} & set(functions(tools.json("report", core)))


@pytest.mark.parametrize("packer", ["zstd", "xz", "gzip", "lz4"])
def test_compressed(tools, packer):
    if not shutil.which(packer):
        pytest.skip(f"{packer} is not installed")
    core = tools.core("kernel", "hoard", options=EXACT)
    packed = tools.folder / "packed"
    command = [packer, "-1c", *["-B4"] * (packer == "lz4"), core]
    data = subprocess.run(command, check=True, capture_output=True).stdout
    packed.write_bytes(data)
    scratch = tools.folder / "scratch"
    scratch.mkdir()
    report, plain = tools.json("report", packed, TMPDIR=str(scratch)), tools.json("report", core)
    assert (report["heap"], report["sites"], report["core"]) == (plain["heap"], plain["sites"], plain["core"])
    assert list(scratch.iterdir()) == []
    assert "TMPDIR" in tools.call("report", packed, status=1, TMPDIR=str(scratch / "absent")).stderr
    packed.write_bytes(data[:len(data) * 9 // 10])
    assert {cause for *_, cause in missing(tools.json("report", packed))} == {"truncated"}
    packed.write_bytes(data[:-8] + bytes(byte ^ 0x55 for byte in data[-8:]))
    assert "damaged" in tools.call("report", packed, status=1).stderr
    packed.write_bytes(subprocess.run([packer, "-c", __file__], check=True, capture_output=True).stdout)
    assert "holds no core" in tools.call("report", packed, status=1).stderr


@pytest.mark.parametrize("packer", ["zstd --long=31", "pzstd -p1"])
def test_other_kinds_of_zstd(tools, packer):
    if not shutil.which(packer.split()[0]):
        pytest.skip("zstd is not installed")
    core = tools.core("kernel", "hoard")
    packed = subprocess.run([*packer.split(), "-1c"], input=core.read_bytes(), check=True,
                            capture_output=True)
    (tools.folder / "packed").write_bytes(packed.stdout)
    assert tools.json("report", "packed")["heap"] == tools.json("report", core)["heap"]


def test_unpacking_does_not_fill_the_disk(tools):
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", tools.folder]).returncode:
        pytest.skip("no file system can be mounted in a namespace")
    (tools.folder / "packed").write_bytes(gzip.compress(b"\x7fELF" * (63 << 18), 1))
    (tools.folder / "small").mkdir()
    script = 'mount -t tmpfs -o size=64M none small && TMPDIR=small exec "$0" report packed'
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script, tools.glassheap], cwd=tools.folder,
                          capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "set TMPDIR to a folder with room" in " ".join(done.stderr.split())


@pytest.mark.parametrize("field, change", [("type", -1), ("offset", 4096), ("stored", -4096)])
def test_a_damaged_segment_is_no_loss(tools, kind, field, change):
    core = tools.core(kind, "hoard")
    data = bytearray(core.read_bytes())
    first, count = struct.unpack_from("<Q", data, 32)[0], struct.unpack_from("<H", data, 56)[0]
    stored = [at for at in range(first, first + 56 * count, 56)
              if struct.unpack_from("<I", data, at)[0] == 1 and struct.unpack_from("<Q", data, at + 32)[0]]
    offset, form = {"type": (0, "<I"), "offset": (8, "<Q"), "stored": (32, "<Q")}[field]
    for at in stored[1:-1:4]:
        damaged = data.copy()
        struct.pack_into(form, damaged, at + offset, struct.unpack_from(form, data, at + offset)[0] + change)
        core.write_bytes(damaged)
        assert "damaged" in tools.call("leaks", core, "--fail-over", "1M", status=2).stderr


def test_truncated_anywhere(tools, kind):
    core = tools.core(kind, "hoard", options=EXACT)
    size, problems = core.stat().st_size, set()
    for length in [size - 40000, size - 150000, *(size * tenth // 10 for tenth in range(9, 0, -1))]:
        os.truncate(core, length)
        report = tools.json("report", core)
        problems.add(report["problem"])
        assert "truncated" in " ".join(report["notes"])
        assert report["heap"] is None or functions(report).get("hoard", 2000000) == 2000000
        tools.call("check", core, status=0 if report["heap"] else 2)
    assert problems == {None, "not_in_core"}
    assert report["name"] == ("cored" if kind == "kernel" else "")
    for length in 200, 20:
        os.truncate(core, length)
        assert "truncated" in tools.call("report", core, status=1).stderr


def test_exactly_what_is_missing_is_listed(tools, kind):
    core = tools.core(kind, "undumped=8192", "undumped_and_moved=12288", "shared_file=4096",
                      "undumped_and_gone=1048576", "untouched=65536")
    hidden, moved, shared, _ = tools.noted
    report = tools.json("report", core)
    assert [lacks(report, address) for address in (hidden, hidden + 8191, moved, moved + 12287, shared)] == [
        ["excluded"]] * 4 + [["filtered"]]
    assert sum(length for _, length, _ in missing(report)) == 8192 + 12288 + 4096


def test_more_advice_than_the_library_has_room_for(tools, kind):
    report = tools.json("report", tools.core(kind, *["undumped=4096"] * 100))
    assert [lacks(report, address) for address in tools.noted] == [["excluded"]] * 100


def test_what_gcore_gives_up_on(tools):
    with tools.start("marker=4194304") as subject:
        [last_page] = subject.noted
        if not last_page:
            pytest.skip("this kernel has no guard markers")
        core = subject.source("gcore")
    is_saved = b"\1" * (1 << 20) in core.read_bytes()
    assert lacks(tools.json("report", core), last_page) == ([] if is_saved else ["abandoned"])


@pytest.mark.parametrize("bits, problem", [
    (0x1, None), (0x3f, None), (0x32, "not_in_core"), (0, "not_in_core")])
def test_coredump_filter(tools, kind, bits, problem):
    with tools.start("hoard", options=EXACT) as subject:
        subject.filter(bits)
        report = tools.json("report", subject.source(kind))
    assert report["problem"] == problem and report["pid"] == subject.pid
    assert ("coredump_filter" in " ".join(report["notes"])) == bool(problem)
    assert problem or functions(report)["hoard"] == 2000000


def test_foreign_cores(tools, kind):
    report = tools.json("report", tools.core(kind, "sleepers=2", LD_PRELOAD=""))
    assert (report["problem"], report["name"], report["heap"]) == ("no_library", "cored", None)
    assert report["threads"]["live"] == 3
    core = tools.core(kind)
    riscv = rewritten(core, lambda data: struct.pack_into("<H", data, 18, 243))
    report = tools.json("report", riscv)
    assert (report["problem"], report["name"], report["heap"]) == ("other_machine", "cored", None)
    assert "another kind of processor" in tools.call("check", riscv, status=2).stderr
    narrow = rewritten(core, lambda data: struct.pack_into("B", data, 4, 1))
    assert "32-bit" in tools.call("report", narrow, status=1).stderr

    def restamp(data):
        data[data.index(b"heaproot") + 8] ^= 1
    report = tools.json("report", rewritten(core, restamp))
    assert report["problem"] == "other_version" and report["library_version"]


@pytest.mark.parametrize("keeps_count", [True, False])
def test_more_than_65535_segments(tools, keeps_count):
    """Laid out as the kernel does it, which needs a higher vm.max_map_count than a test may count on."""
    def widen(data):
        more, (count,) = 70000, struct.unpack_from("<H", data, 56)
        own = [list(SEGMENT.unpack_from(data, 64 + i * SEGMENT.size)) for i in range(count)]
        for segment in own:
            segment[2] += more * SEGMENT.size
        added = [(1, 0, own[1][2], (1 << 40) + i * 8192, 0, 0, 4096, 4096) for i in range(more)]
        wide = data[:64] + b"".join(SEGMENT.pack(*segment) for segment in [own[0], *added, *own[1:]])
        wide += data[64 + count * SEGMENT.size:]
        struct.pack_into("<Q", wide, 40, len(wide))
        struct.pack_into("<HHH", wide, 56, 0xffff, 64, 1)
        return wide + struct.pack("<44xI16x", count + more) * keeps_count
    core = rewritten(tools.core("kernel", "hoard", "overflow=40", options=EXACT), widen)
    report = tools.json("check", core, status=1)
    assert functions(report)["hoard"] == 2000000 and missing(report) == [] and len(report["damaged"]) == 1
