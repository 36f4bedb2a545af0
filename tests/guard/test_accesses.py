"""Faulty accesses are stopped, and the report names their lines."""

import ctypes
import platform
import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest

ALL = "guard_bytes=1"
STRICT = "hardening=strict"
MIB = 1 << 20
SIZES = [13, 40, 64, 1000, 100001, 8 * MIB, 8 * MIB + 5]
MEMCHECK = ["valgrind", "-q", "--vex-guest-chase=no", "--exit-on-first-error=yes", "--error-exitcode=1"]
STOPPED = (-signal.SIGSEGV, -signal.SIGABRT)


def has_watchpoints():
    if platform.machine() != "x86_64" or "Seccomp:\t0" not in Path("/proc/self/status").read_text():
        return False
    breakpoint_type, for_user_code, on_write, perf_event_open = 5, 0x61, 2, 298
    event = struct.pack("IIQQQQQIIQQ", breakpoint_type, 72, 0, 0, 0, 0, for_user_code, 0, on_write, 4096, 8)
    return ctypes.CDLL(None).syscall(perf_event_open, ctypes.create_string_buffer(event), 0, -1, -1, 8) >= 0


needs_watchpoints = pytest.mark.skipif(not has_watchpoints(), reason="the kernel gives us no watchpoints")


def functions(stacks):
    return {title: frames[0][0] for title, frames in stacks.items()}


def memcheck_stacks(program, name, size):
    errors = subprocess.run([*MEMCHECK, program, name, str(size)],
                            text=True, capture_output=True, timeout=300).stderr
    found, title = {}, "access"
    for line in errors.splitlines():
        if frame := re.search(r"(?:at|by) 0x\w+: (\S+) \(accesses\.c:(\d+)\)", line):
            found.setdefault(title, []).append((frame[1], int(frame[2])))
        elif "free'd" in line or "alloc'd" in line:
            title = "freed" if "free'd" in line else "allocated"
    return found


@pytest.mark.parametrize("size", [40, 100001, 8 * MIB + 5])
@pytest.mark.parametrize("name", ["read_after_free", "write_after_free",
                                  pytest.param("over_read", marks=needs_watchpoints),
                                  pytest.param("under_write", marks=needs_watchpoints)])
def test_the_lines_are_those_of_valgrind(scenario, program, stacks, name, size):
    theirs = memcheck_stacks(program("guarded"), name, size)
    ours = stacks(scenario("guarded", name, size, options=ALL).stderr)
    assert set(theirs) == set(ours) >= {"access", "allocated"}
    assert {title: ours[title][:len(frames)] for title, frames in theirs.items()} == theirs


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("verb", ["read", "write"])
def test_use_after_free(scenario, stacks, verb, size):
    done = scenario("guarded", f"{verb}_after_free", size, options=ALL)
    assert done.returncode == -signal.SIGSEGV
    assert f" after free at offset {size // 2} of {done.stdout.strip()} (a {size}-byte block)" in done.stderr
    assert functions(stacks(done.stderr)) == {"access": f"{verb}_byte", "freed": "drop_block",
                                              "allocated": "make_block"}


@pytest.mark.parametrize("name", ["write_long_after_free", "read_after_realloc", "double_free"])
def test_a_freed_block_keeps_its_stacks(scenario, stacks, name):
    done = scenario("guarded", name, 40, options=ALL + ":sample_bytes=0")
    assert done.returncode in STOPPED
    assert set(stacks(done.stderr)) == {"access", "freed", "allocated"}


@pytest.mark.parametrize("options", ["", ":guard_max_blocks=200"])
@pytest.mark.parametrize("name", ["late_read_after_free", "late_over_read"])
def test_a_page_that_has_moved_is_guarded(scenario, stacks, name, options):
    done = scenario("guarded", name, 64, options=ALL + options)
    assert done.returncode == -signal.SIGSEGV
    assert functions(stacks(done.stderr)).items() >= {("access", "read_byte"), ("allocated", "make_block")}


@pytest.mark.parametrize("block", range(5),
                         ids=["freed_before", "live_before", "freed_after", "locked", "new"])
@pytest.mark.parametrize("change", ["forks", "clones", "shares_pages", "replaces_descriptors",
                                    "forks_in_a_sandbox", "handles_sigbus"])
def test_blocks_stay_guarded_whatever_the_program_does(scenario, stacks, change, block):
    done = scenario("guarded", f"after_it_{change}", block, options=ALL)
    assert done.returncode == -signal.SIGSEGV, done.stderr
    freed = {} if "past the end" in done.stderr else {"freed": "drop_block"}
    assert bool(freed) == (block != 1)
    assert functions(stacks(done.stderr)) == {"access": "read_byte", "allocated": "make_block", **freed}


@pytest.mark.parametrize("name, size, options", [
    ("over_read", 64, ALL), ("over_write", 100000, ALL), ("over_read", 8 * MIB, ALL),
    ("under_write", 8 * MIB, ALL),
    ("under_read", 13, ALL + ":guard_start=1"), ("under_write", 100001, ALL + ":guard_start=1")])
def test_the_guard_stops_the_instruction(scenario, stacks, name, size, options):
    done = scenario("guarded", name, size, options=options)
    assert done.returncode == -signal.SIGSEGV
    assert done.stderr.startswith(f"glassheap: heap {name.split('_')[0]}flow")
    assert functions(stacks(done.stderr)) == {"access": name.split("_")[1] + "_byte",
                                              "allocated": "make_block"}


@needs_watchpoints
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name, function", [
    ("over_read", "read_byte"), ("loop_reads_one_too_many", "read_byte"), ("over_write", "write_byte"),
    ("overflow_that_is_kept", "write_byte"), ("under_write", "write_byte")])
def test_the_byte_next_to_a_new_block(scenario, stacks, name, function, size):
    done = scenario("guarded", name, size, options=ALL)
    assert done.returncode in STOPPED
    assert functions(stacks(done.stderr)) == {"access": function, "allocated": "make_block"}


@needs_watchpoints
def test_a_watch_lasts_for_16384_blocks(scenario, passes, stacks):
    done = scenario("guarded", "over_read_then_other_blocks", 16000, options=ALL)
    assert functions(stacks(done.stderr)) == {"access": "read_byte", "allocated": "make_block"}
    assert done.stdout == "." * 17
    passes("guarded", "over_read_then_other_blocks", 17000, options=ALL)


@needs_watchpoints
def test_a_new_caller_is_watched_after_many_sites(scenario, stacks):
    done = scenario("guarded", "over_write_after_many_sites", 19, options=ALL)
    assert functions(stacks(done.stderr))["access"] == "write_byte"


def test_a_write_into_a_margin_is_found_at_free(scenario, stacks):
    done = scenario("guarded", "under_write_in_another_thread", 40, options=ALL)
    assert done.stderr.startswith("glassheap: heap underflow before the start of " + done.stdout.strip())
    assert functions(stacks(done.stderr)) == {"access": "drop_block", "allocated": "make_block"}


def test_a_write_into_a_margin_is_found_at_exit(scenario, stacks):
    done = scenario("guarded", "overflow_that_is_kept", 40, options="GWP_ASAN_SampleRate=1")
    assert done.returncode == -signal.SIGABRT and "#0 exit" in done.stderr
    assert functions(stacks(done.stderr)) == {"allocated": "make_block"}


@pytest.mark.parametrize("size", [1, 13, 42, 1004, 100001])
def test_a_word_that_begins_in_the_block_may_be_read(passes, size):
    passes("guarded", "read_whole_words", size, options=ALL)


@pytest.mark.parametrize("options, kept",
                         [(STRICT, 0), ("guard_bytes=4k", 100000), ("GWP_ASAN_SampleRate=50", 100000),
                          ("GWP_ASAN_Enabled=true", 0)])
def test_a_rare_read_after_free_is_caught(scenario, stacks, options, kept):
    done = scenario("guarded", "rare_read_after_free", kept, options=options)
    assert functions(stacks(done.stderr)) == {"access": "read_byte", "freed": "drop_block",
                                              "allocated": "make_block"}


@pytest.mark.parametrize("options", ["", "GWP_ASAN_SampleRate=1:GWP_ASAN_Enabled=0",
                                     "GWP_ASAN_SampleRate=1:guard_bytes=0"])
def test_guarding_can_be_off(passes, options):
    passes("guarded", "read_after_free", 40, options=options)


def test_the_text_has_build_ids(scenario, program):
    notes = subprocess.check_output(["readelf", "-n", program("guarded")], text=True)
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    assert f"Build id: {program('guarded')} {build_id}\n" in scenario("guarded", "double_free", 40).stderr


def test_the_block_that_overflowed_is_named(scenario):
    done = scenario("guarded", "overflow_into_the_next", 40, options="sample_bytes=1")
    culprit, victim = done.stdout.split()
    assert done.stderr.startswith(f"glassheap: heap overflow past the end of {victim}")
    assert re.search(f"began in {culprit} .a 40-byte block.*\nThat was allocated at:\n  #1 ", done.stderr)


@pytest.mark.parametrize("options", ["", STRICT])
@pytest.mark.parametrize("size", [128 << 10, 256 << 10, 300001, 3 * MIB])
def test_a_linear_overflow_of_a_long_block_faults_within_a_page(scenario, size, options):
    done = scenario("guarded", "linear_overflow", size, options=options)
    assert done.returncode == -signal.SIGSEGV
    assert int(done.stdout.split()[-1]) < int(subprocess.check_output(["getconf", "PAGESIZE"]))
    assert done.stderr.startswith("glassheap: heap overflow") == (options == STRICT)


@pytest.mark.parametrize("options", [STRICT, STRICT + ":guard_bytes=0", ALL])
@pytest.mark.parametrize("name", ["over_read", "over_write"])
def test_an_empty_block_cannot_be_touched(scenario, name, options):
    assert scenario("guarded", name, 0, options=options).returncode == -signal.SIGSEGV


@pytest.mark.parametrize("size", [1, 8, 9, 12, 24, 28, 1000, 4096, 65596, 131068, 8 * MIB + 5])
def test_strict_mode_sees_the_eighth_byte(scenario, size):
    done = scenario("guarded", "write_the_eighth_byte_after", size, options=STRICT)
    assert done.returncode in STOPPED and done.stderr.startswith("glassheap: heap overflow")


@pytest.mark.parametrize("size", [0, 40, 100001, 8 * MIB])
def test_strict_mode_stops_the_usable_size_of_a_freed_block(scenario, passes, size):
    done = scenario("guarded", "usable_size_after_free", size, options=STRICT)
    assert done.returncode == -signal.SIGABRT and done.stderr.startswith("glassheap: use after free")
    assert passes("guarded", "usable_size_after_free", size).split()[1] == "0"


@pytest.mark.parametrize("size", [8, 24, 32])
@pytest.mark.parametrize("name", ["write_after_free_then_frees", "write_after_free_then_more_of_its_size"])
def test_strict_mode_says_who_allocated_and_who_freed(scenario, stacks, name, size):
    done = scenario("guarded", name, size, options=STRICT + ":guard_bytes=0")
    assert done.stderr.startswith("glassheap: write after free to " + done.stdout.strip())
    found = functions(stacks(done.stderr))
    assert (found["freed"], found["allocated"]) == ("drop_block", "make_block")
