"""What --fields collects in the process, read from outside in mid-run: totals, evidence and bursts."""

import json
import os
import subprocess
from collections import Counter
from contextlib import ExitStack

import pytest
from esan_text import run
from field_counts import counts as field_counts
from field_counts import record

GCC, CLANG = "--fields gcc -O2", "--fields clang-19 -O2"
MILLION = 1000000
BURST = 32768


@pytest.fixture
def pauses(instrument, program):
    """Runs a scenario of counted.c, and gives the number that it prints and the counts at each pause."""
    with ExitStack() as stack:
        def start(*command, **environment):
            process = stack.enter_context(subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1,
                env={**os.environ, **environment}))
            stack.callback(process.kill)
            return process

        def follow(*arguments, command=GCC, **environment):
            target, readers = start(instrument("counted.c", command), *arguments, **environment), {}
            for line in target.stdout:
                pid, number = line.split()
                if pid not in readers:
                    readers[pid] = start(program("access_read_counts"), pid)
                readers[pid].stdin.write("\n")
                yield int(number), json.loads(readers[pid].stdout.readline())
                target.stdin.write("\n")

        yield follow


def matching(counts, **wanted):
    return [counter for counter in counts["counters"] if wanted.items() <= counter.items()]


def by_offset(counts, **wanted):
    totals = Counter()
    for counter in matching(counts, **wanted):
        assert sum(count for _, count in counter["points"]) == counter["total"]
        totals.update(dict(counter["points"]))
    return dict(+totals)


@pytest.mark.parametrize("command", [GCC, CLANG, GCC + " -static"])
def test_totals_are_exact_with_threads_and_signal_handlers(pauses, command):
    (reads, counts), = pauses("threads", command=command)
    assert by_offset(counts, size=104) == {8: reads}
    assert any(counter["is_sampled"] for counter in matching(counts, size=104))


def test_a_child_counts_only_its_own_accesses_and_inherits_blocks(pauses):
    (_, child), (_, parent) = pauses("forks")
    assert by_offset(child, size=104) == {8: 10 * MILLION + 12345}
    assert by_offset(parent, size=104) == {8: 10 * MILLION}
    assert [counter["blocks"] for counter in matching(child, size=200)] == [1007]


def test_blocks_are_counted_exactly_with_threads(pauses):
    (_, counts), = pauses("blocks")
    assert [(each["blocks"], each["total"]) for each in matching(counts, size=200)] == [(80004, 80004)]


def test_an_instruction_with_several_fields_is_exact_or_says_that_it_is_sampled(pauses):
    (_, early), (_, late) = pauses("helpers")
    assert by_offset(early, size=112, is_sampled=False) == {0: 70001, 8: 29999}
    for size, share in (120, 1 / 2), (128, 1 / 8):
        totals = by_offset(late, size=size, is_sampled=True)
        assert sum(totals.values()) == 16 * MILLION
        assert totals[0] / (16 * MILLION) == pytest.approx(share, abs=0.02)
    assert by_offset(late, size=800)[792] > 0.9 * MILLION, "the first offsets do not speak for the later ones"


@pytest.mark.parametrize("command, options", [(GCC, ""), (CLANG, ""), (GCC, "hardening=strict")])
def test_every_kind_of_memory_has_evidence(pauses, command, options):
    (mapped, counts), = pauses("places", command=command, GLASSHEAP_OPTIONS=options)
    for memory, total in ("stack", 202), ("thread", 204), ("global", 206), ("other", 208):
        assert len(matching(counts, memory=memory, total=total)) == 1, memory
    assert by_offset(counts, memory="thread") == {8: 204}
    assert by_offset(counts, memory="other", total=208) == {mapped: 208}
    assert max(by_offset(counts, memory="stack", total=202)) < 200
    sizes = [2000 * 10**power for power in range(5)]
    assert by_offset(counts, blocks=5, block_bytes=sum(sizes)) == {size - 8: 1 for size in sizes}


@pytest.mark.parametrize("command", [GCC, CLANG])
def test_calls_of_libc_have_their_kind_and_length(pauses, command):
    (_, counts), = pauses("calls", command=command)
    totals = Counter()
    for each in matching(counts, memory="heap"):
        totals[each["size"], each["kind"], each["is_write"], each["longest"]] += each["total"]
    assert totals == {
        (8, "plain", True, 8): 10 * MILLION,
        (100000, "fill", True, 99999): 1, (100000, "text", False, 100000): 1,
        (100000, "copy", False, 100): MILLION, (1000, "copy", True, 100): MILLION,
        (100000, "compare", False, 50): 1, (1000, "compare", False, 50): 1,
        (100000, "io", False, 100000): 1, (1000, "io", False, 10): MILLION - 1, (999, "io", False, 10): 1}


def test_a_library_in_the_place_of_a_closed_one_has_its_own_counts(pauses, instrument):
    plugins = [instrument("counted_plugin.c", f"{GCC} -shared -fPIC -DCOPY={copy}") for copy in (1, 2)]
    # Now and then, another mapping takes part of the place between the two.
    for _ in range(5):
        (first_address, _), (second_address, counts) = pauses("plugins", *plugins)
        if first_address == second_address:
            break
    assert first_address == second_address
    for plugin, total in zip(plugins, (MILLION + 1, 2 * MILLION + 1)):
        assert by_offset(counts, module=plugin, size=136) == {0: total}
        assert len(matching(counts, module=plugin, memory="global", total=1)) == 1


def test_the_bursts_of_a_short_run_are_all_of_it(pauses):
    _, counts = list(pauses("phases", "1"))[-1]
    bursts = counts["bursts"]
    assert 0 <= sum(burst["count"] for burst in bursts) - 4 * 2**18 < 100
    assert sum(burst["count"] for burst in bursts) == counts["accesses"]
    assert [burst["continues"] for burst in bursts] == [False] + [True] * 32


def test_the_bursts_of_a_long_run_are_consecutive_and_spread_evenly(pauses):
    for phases, (block, counts) in enumerate(pauses("phases", "100"), 1):
        bursts = counts["bursts"]
        assert 0 <= counts["accesses"] - phases * 100 * 2**18 < 100
        assert len(bursts) == 48 and sum(burst["count"] == BURST for burst in bursts) >= 47
        assert sum(burst["jumps"] > 1 for burst in bursts) <= phases + 1
        shares = Counter((burst["address"] - block) // 2**18 for burst in bursts)
        assert all(abs(shares[phase] - 48 / phases) <= 10 for phase in range(phases)), shares
    assert phases == 4


def test_each_mark_and_the_exit_have_their_own_field_counts(glassheap, tmp_path):
    """The recorder makes few field reports while the accesses grow slowly, but one for each kept moment."""
    (tmp_path / "steps.c").write_text("""#include <glassheap.h>
        struct tally { volatile long steps, idle; } tally;
        static void step(long count) { while (count-- > 0) tally.steps = count; }
        int main(void) {
            step(100000), glassheap_mark("first"), step(10), glassheap_mark("second"), step(1);
        }""")
    program, recording = tmp_path / "steps", tmp_path / "steps.ghr"
    run(glassheap, "cc", *GCC.split(), tmp_path / "steps.c", "-o", program)
    run(glassheap, "run", "-o", recording, "--", program)
    for moment, writes in ("first", 100000), ("second", 100010), ("end", 100011):
        tally, = json.loads(run(glassheap, "report", recording, "--at", moment, "--json").stdout)["structs"]
        assert tally["fields"][0]["writes"] == writes


@pytest.mark.parametrize("command", [GCC, CLANG])
def test_structs_that_go_through_ioctl_and_socket_options_are_counted(glassheap, tmp_path, command):
    (tmp_path / "calls.c").write_text("""#include <fcntl.h>
        #include <sys/ioctl.h>
        #include <sys/socket.h>
        struct window { short rows, columns, x, y; } window;
        struct terminal { unsigned number, spare; } terminal;
        struct lingering { int is_on, seconds; } lingering;
        int main(void) {
            int master = open("/dev/ptmx", O_RDWR | O_NOCTTY), pair[2];
            socklen_t bytes = sizeof lingering;
            return ioctl(master, TIOCSWINSZ, &window) || ioctl(master, TIOCGWINSZ, &window) ||
                   ioctl(master, TIOCGPTN, &terminal) || ioctl(-1, TIOCGPTN, &terminal) != -1 ||
                   ioctl(master, FIOCLEX, -1L) || socketpair(AF_UNIX, SOCK_STREAM, 0, pair) ||
                   setsockopt(pair[0], SOL_SOCKET, SO_LINGER, &lingering, bytes) ||
                   getsockopt(pair[0], SOL_SOCKET, SO_LINGER, &lingering, &bytes);
        }""")
    run(glassheap, "cc", *command.split(), tmp_path / "calls.c", "-o", tmp_path / "calls")
    structs = record(glassheap, tmp_path, tmp_path / "calls", ESAN_OPTIONS="report_threshold=0")
    assert field_counts(structs["window"])["columns"] == (1, 1)
    assert field_counts(structs["lingering"])["seconds"] == (1, 1)
    assert field_counts(structs["terminal"]) == {"number": (0, 1), "spare": (0, 0)}
