"""A sound program runs as before while its blocks are guarded, and its signals stay its own."""

import ctypes
import json
import os
import platform
import re
import shutil
import signal
import sqlite3
import subprocess
import time
import sys
from contextlib import closing
from pathlib import Path

import pytest

ALL = "guard_bytes=1"
every_mode = pytest.mark.parametrize("options", [ALL, "guard_bytes=4k", "hardening=strict"])


@every_mode
@pytest.mark.parametrize("name", ["threads_and_forks", "in_a_sandbox", "child_of_a_raw_clone",
                                  "discards_a_page_of_its_own", "gets_the_lowest_descriptor"])
def test_a_sound_program(passes, name, options):
    passes("guarded", name, options=options)


@pytest.mark.parametrize("name", ["lends_pages_to_the_kernel", "child_that_shares_descriptors"])
def test_a_sound_program_whose_pages_move(passes, name):
    passes("guarded", name, options=ALL)


@every_mode
@pytest.mark.parametrize("name, size", [("locked_memory", 0), ("locked_memory", 1), ("absurd_size", 0)])
def test_what_the_kernel_refuses(scenario, name, size, options):
    assert scenario("guarded", name, size, options=options).returncode == 0


def can_move_pages():
    release = [int(number) for number in re.findall(r"\d+", platform.release())[:2]]
    if platform.machine() != "x86_64" or release < [6, 13]:
        return False
    if "Seccomp:\t0" not in Path("/proc/self/status").read_text():
        return False
    userfaultfd, io_uring_setup, call = 323, 425, ctypes.CDLL(None).syscall
    descriptors = [call(userfaultfd, 1), call(io_uring_setup, 1, ctypes.create_string_buffer(120))]
    for descriptor in descriptors:
        if descriptor >= 0:
            os.close(descriptor)
    return min(descriptors) >= 0


@pytest.mark.skipif(not can_move_pages(), reason="the kernel does not let us move pages")
def test_short_blocks_reuse_the_pages_of_freed_ones(passes):
    assert int(passes("guarded", "cycle_a_buffer", 100, options=ALL)) < 10000


needs_supply = pytest.mark.skipif(not can_move_pages() or len(os.sched_getaffinity(0)) < 2,
                                  reason="needs a second core, and a kernel that lets us move pages")


@needs_supply
@pytest.mark.parametrize("name, words", [
    ("parent_and_child", None), ("until_descriptors_close", None), ("fork_in_a_handler", None),
    ("read_after_free", "after free"), ("over_read", "past the end")])
def test_pages_that_the_recorder_makes(glassheap, program, tmp_path, name, words):
    done = subprocess.run([glassheap, "run", "-o", tmp_path / "r", "--guard", "all", program("guarded"),
                           f"supplied_{name}"], capture_output=True, text=True, timeout=300)
    assert done.returncode == (-signal.SIGSEGV if words else 0), done.stderr
    assert words is None or (words in done.stderr and f"supplied_{name}" in done.stderr)


@needs_supply
def test_orders_for_pages_hide_no_lost_block(glassheap, program, tmp_path):
    done = subprocess.run([glassheap, "run", "-o", tmp_path / "r", "--guard", "all", "--leaks",
                           program("guarded"), "supplied_and_lost"], capture_output=True, text=True,
                          env={**os.environ, "GLASSHEAP_OPTIONS": "guard_start=1"}, timeout=300, check=True)
    report = json.loads(subprocess.check_output([glassheap, "report", "--json", tmp_path / "r"]))
    assert int(done.stdout) - 2 <= report["leaks"]["lost_blocks"] <= int(done.stdout)


@needs_supply
def test_the_pages_that_lie_ready_suit_a_small_pool(glassheap, program, tmp_path):
    done = subprocess.run([glassheap, "run", "-o", tmp_path / "r", "--guard", "all", program("guarded"),
                           "supplied_within_the_pool", str(12 << 20)], capture_output=True, text=True,
                          env={**os.environ, "GLASSHEAP_OPTIONS": "hardening=strict:guard_max_blocks=8192"},
                          timeout=300)
    assert done.returncode == 0, done.stderr


def test_freed_cells_are_reused(scenario):
    assert scenario("guarded", "threads_and_forks", options=ALL + ":guard_max_blocks=200").returncode == 0


def test_the_pool_of_samples_is_bounded(passes):
    plain, guarded = (int(passes("guarded", "keep_blocks", 30000, options=options).split()[1])
                      for options in ("", "guard_bytes=2"))
    assert guarded - plain < 2048


def test_the_guards_of_long_blocks_spare_most_huge_pages(passes):
    unguarded, guarded = (int(passes("guarded", "long_blocks_among_small", size).split()[0])
                          for size in (100000, 140000))
    if unguarded < 64 << 10:
        pytest.skip("the kernel gives few huge pages")
    assert guarded > unguarded / 2


def test_the_default_rate_counts_the_fresh_pages_of_long_blocks(passes):
    plain = int(passes("guarded", "cycle_a_buffer", 1000000))
    began = time.monotonic()
    guarded = int(passes("guarded", "cycle_a_buffer", 1000000, options="GWP_ASAN_Enabled=1"))
    # A slower run is allowed more: 0.5% of its time, at 3 microseconds a fault.
    assert guarded - plain < 2000 + (time.monotonic() - began) * 0.005 / 3e-6


def test_guarding_all_leaves_the_host_its_mappings(scenario):
    done = scenario("guarded", "keep_blocks", 70000, options=ALL)
    assert done.returncode == 0 and int(done.stdout.split()[0]) < 11000


@pytest.mark.parametrize("prefix, options",
                         [((), ":guard_max_blocks=100"), (("prlimit", f"--as={100 << 20}"), "")])
def test_it_says_once_when_it_guards_fewer(scenario, prefix, options):
    done = scenario("guarded", "keep_blocks", 50000, options=ALL + options, prefix=prefix)
    assert done.returncode == 0 and done.stderr.count("not every block is guarded") == 1


def test_a_report_counts_guarded_blocks(glassheap, program, preloaded):
    def read(options):
        with subprocess.Popen([program("guarded"), "hold_blocks", "3000"], env=preloaded(options), text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            pid = process.stdout.readline().strip()
            return json.loads(subprocess.check_output([glassheap, "report", "--json", pid]))
    plain, guarded = read("allow_inspect=1"), read("allow_inspect=1:" + ALL)
    assert guarded["heap"]["live_bytes"] == plain["heap"]["live_bytes"] >= 3000 * 1000
    assert guarded["heap"]["live_blocks"] == plain["heap"]["live_blocks"]
    assert guarded["rss"]["parts"]["heap_live"] == plain["rss"]["parts"]["heap_live"]
    assert guarded["rss"]["parts"]["heap_rounding"] >= 3000 * 3096
    assert guarded["rss"]["parts"]["heap_retained"] >= 3000 * 4096 or not can_move_pages()
    assert guarded["rss"]["parts"]["other_anonymous"] - plain["rss"]["parts"]["other_anonymous"] < 256 << 10


def test_a_scan_does_not_take_our_userfaultfd_for_the_programs(glassheap, program, preloaded):
    with subprocess.Popen([program("guarded"), "hold_blocks", "3000"], text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, env=preloaded("allow_inspect=1:" + ALL)) as process:
        pid = process.stdout.readline().strip()
        leaks = json.loads(subprocess.check_output([glassheap, "leaks", "--json", pid]))["leaks"]
    assert "userfaultfd" not in (leaks["why_paused"] or "") and 2990 <= leaks["lost_blocks"] <= 3000


def test_a_recording_opens_whatever_the_number_of_guarded_stacks(glassheap, program, tmp_path):
    path = tmp_path / "r"
    subprocess.run([glassheap, "run", "-o", path, "--guard", "all", program("guarded"), "many_stacks", "16"],
                   capture_output=True, timeout=300, check=True)
    report = json.loads(subprocess.check_output([glassheap, "report", "--json", "--at", "end", path]))
    assert "many_stacks" in json.dumps(max(report["sites"], key=lambda site: site["live_bytes"]))
    with closing(sqlite3.connect(path)) as recording:
        assert recording.execute("SELECT max(site_count) FROM snapshots").fetchone()[0] > 2 << 16
        assert recording.execute("SELECT count(*) FROM sites").fetchone()[0] < 1000


@pytest.mark.parametrize("leaked_bytes", [0, 200_000])
def test_the_records_of_freed_blocks_are_no_leak(glassheap, program, tmp_path, leaked_bytes):
    subprocess.run([glassheap, "run", "-o", tmp_path / "r", "--guard", "all", program("guarded"), "serve",
                    str(leaked_bytes)], env={**os.environ, "GLASSHEAP_OPTIONS": "guard_max_blocks=100000"},
                   capture_output=True, timeout=300, check=True)
    report = json.loads(subprocess.check_output([glassheap, "report", "--json", tmp_path / "r"]))
    assert report["rss"]["parts"]["heap_metadata"] > 10 << 20
    titles = [finding["title"] for finding in report["findings"]]
    assert len(titles) == bool(leaked_bytes), titles
    assert not leaked_bytes or re.match(r"filled \(scenario.c:\d+\) keeps growing", titles[0])


def test_pages_that_guarding_keeps_are_no_finding(glassheap, program, tmp_path):
    subprocess.run([glassheap, "run", "-o", tmp_path / "r", "--guard", "all", program("guarded"), "free_all",
                    "40000"], capture_output=True, timeout=300, check=True)
    command = [glassheap, "report", "--json", "--at", "end", tmp_path / "r"]
    report = json.loads(subprocess.check_output(command))
    assert report["rss"]["parts"]["heap_retained"] > 64 << 20 or not can_move_pages()
    assert report["findings"] == []


def test_the_users_tunables_come_last(glassheap, tmp_path):
    own = "glibc.cpu.hwcaps=-AVX2"
    seen = subprocess.check_output([glassheap, "run", "-o", tmp_path / "r", "--guard", "all", "printenv",
                                    "GLIBC_TUNABLES"], env={**os.environ, "GLIBC_TUNABLES": own}, text=True)
    ours = ["glibc.cpu.hwcaps=-AVX512VL"] if "avx512vl" in Path("/proc/cpuinfo").read_text() else []
    assert seen.strip().split(":") == [*ours, own]


@pytest.mark.parametrize("value, status",
                         [("all", 128 + signal.SIGSEGV), (" ALL ", 128 + signal.SIGSEGV), ("1 GiB", 0),
                          ("most", 2)])
def test_the_flag_of_run(glassheap, program, tmp_path, value, status):
    done = subprocess.run([glassheap, "run", "-o", tmp_path / "r", "--guard", value, "--", program("guarded"),
                           "read_after_free", "40"], capture_output=True, text=True, timeout=120)
    assert (done.returncode if done.returncode >= 0 else 128 - done.returncode) == status, done.stderr


@pytest.mark.parametrize("name", ["every_flag", "older_functions", "child_of_vfork_resets_its_handler",
                                  "protects_its_own_block", "handles_a_bus_error"])
def test_a_program_sees_its_own_handlers(passes, name):
    assert passes("guarded", name, options=ALL) == passes("guarded", name, LD_PRELOAD="")


@pytest.mark.parametrize("name, number", [("wild_write", signal.SIGSEGV), ("bus_error", signal.SIGBUS),
                                          ("sends_itself_the_signal", signal.SIGSEGV)])
def test_another_fault_ends_with_its_own_siginfo(scenario, library, name, number):
    def last_signal(options):
        done = scenario("guarded", name, LD_PRELOAD="", options=options,
                        prefix=["strace", "-e", "trace=none", "-E", f"LD_PRELOAD={library}"])
        assert done.returncode == -number and "glassheap" not in done.stderr
        return re.sub(r"si_pid=\d+|0x\w{9}", "", re.findall(r"--- SIG.*", done.stderr)[-1])
    assert last_signal(ALL) == last_signal("")


def test_a_later_handler_runs_after_the_report(scenario):
    done = scenario("guarded", "read_after_free_with_a_handler", options=ALL)
    assert done.returncode == signal.SIGSEGV and " after free at offset 0" in done.stderr


@pytest.mark.parametrize("name, said", [("read_after_free", "stopped the process"),
                                        ("read_after_free_with_a_handler", "which the program handled")])
def test_the_finding_says_whether_the_program_went_on(glassheap, program, tmp_path, name, said):
    subprocess.run([glassheap, "run", "-o", tmp_path / "r", "--guard", "all", program("guarded"), name, "40"],
                   capture_output=True, timeout=120)
    report = json.loads(subprocess.check_output([glassheap, "report", "--json", tmp_path / "r"]))
    assert said in report["findings"][0]["evidence"]


def test_the_handler_can_be_left_out(scenario):
    done = scenario("guarded", "read_after_free", 40, options=ALL + ":GWP_ASAN_InstallSignalHandlers=0")
    assert (done.returncode, done.stderr) == (-signal.SIGSEGV, "")


@pytest.mark.parametrize("address, is_ours", [("8", False), ("block", True)])
def test_faulthandler(preloaded, address, is_ours):
    code = ("import ctypes as c; libc = c.CDLL(None); libc.malloc.restype = c.c_void_p;"
            f"block = libc.malloc(64); libc.free(c.c_void_p(block)); c.string_at({address}, 4)")
    done = subprocess.run([sys.executable, "-X", "faulthandler", "-c", code], env=preloaded(ALL), text=True,
                          capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGSEGV and "Fatal Python error: Segmentation fault" in done.stderr
    assert done.stderr.count("after free") == is_ours
    assert ("(<string>:1)" in done.stderr) == is_ours


# Only the era tells the new code from the old if the old one's line is still cached, and no page that the
# library knows as readable has been freed since (base/known_pages.h). So other code first takes the old
# pages' places in that table, and the code objects that are made while the addresses come round never run.
CODE_AFTER_CODE = """
import ctypes as c, random, sys
libc = c.CDLL(None)
libc.malloc.restype = c.c_void_p
def template():
    return libc.malloc(64)
def other(size=32):
    size += size
    return libc.malloc(size)
originals = {template: template.__code__, other: other.__code__}
def copy(function, line):
    for _ in range(random.randrange(3)):
        bytes(8)  # or the same addresses would come round to the same kinds of object
    return originals[function].replace(co_firstlineno=line)
def run(function, code):
    function.__code__ = code
    block = function()
    function.__code__ = originals[function]
    return block
def place(code):
    return id(code) // 4096 % 1024
old = list({id(code) % (256 << 10): code for code in [copy(template, 1000) for _ in range(40)]}.values())
addresses, places = set(map(id, old)), set(map(place, old))
others = []
while len(others) < 16 * len(old):
    code = copy(other, 1)
    if place(code) in places:
        others.append(code)
for function, codes in (template, old), (other, others):
    for code in codes:
        libc.free(c.c_void_p(run(function, code)))
old.clear()
for _ in range(500_000):
    code = copy(template, 2000)
    if id(code) in addresses:
        break
else:
    sys.exit("no address came round")
block = run(template, code)
libc.free(c.c_void_p(block))
c.string_at(block, 4)
"""


@pytest.mark.parametrize("attempt", range(3))  # in about one of ten, the old line is gone all the same
def test_python_code_at_a_reused_address_has_its_own_line(preloaded, attempt):
    done = subprocess.run([sys.executable, "-S", "-c", CODE_AFTER_CODE], text=True, capture_output=True,
                          env={**preloaded(ALL + ":guard_max_blocks=30000"), "PYTHONMALLOC": "malloc"},
                          timeout=300)
    assert done.returncode == -signal.SIGSEGV, done.stderr
    assert "template (<string>:2001)" in done.stderr.split("was allocated")[1]


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_rust_names_its_stack_overflow(preloaded, tmp_path):
    (tmp_path / "deep.rs").write_text(
        "fn f(n: u64) -> u64 { if n == 0 { 0 } else { f(n + 1) + 1 } } fn main() { f(1); }")
    subprocess.run(["rustc", "deep.rs"], cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "deep"], env=preloaded(ALL), text=True, capture_output=True,
                          timeout=120)
    assert done.returncode == -signal.SIGABRT and "has overflowed its stack" in done.stderr
