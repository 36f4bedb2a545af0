"""Random graphs, against answers that are worked out by taking each root away."""

import random
import resource
import signal
import subprocess
from pathlib import Path

import pytest

GLOBALS, ROOT_WORDS = 4, 8


class Graph:
    def __init__(self, seed):
        dice = random.Random(seed)
        count = dice.choice([60, 400, 1500])
        self.sizes = [dice.choice([8, 24, 60, 64, 200, 3000]) for _ in range(count)]
        for size in 70_000, 600_000, 5_000_000:
            self.sizes[dice.randrange(count)] = size
        self.lines = [f"b {size}" for size in self.sizes]
        self.edges = [{} for _ in self.sizes]
        self.roots = {}
        reach, strays = dice.choice([3, 10, 40]), dice.choice([0, 0.005, 0.05])

        def point(kind, source, word, target):
            addend = dice.choice([0, 0, 0, 5, self.sizes[target] // 2, 0xabcd << 48])
            self.lines.append(f"{kind} {source} {word} {target} {addend}")
            return target

        for source, size in enumerate(self.sizes):
            for _ in range(dice.choice([0, 1, 2, 2, 3])):
                near = source + (dice.randrange(count) if dice.random() < strays else 0)
                near += dice.randint(-reach, reach)
                word = dice.randrange(size // 8)
                self.edges[source][word] = point("e", source, word, near % count)
        for root in range(GLOBALS + 1):
            for word in dice.sample(range(ROOT_WORDS), 4):
                self.roots[root, word] = point("r", root, word, dice.randrange(count))

    def reached(self, starts):
        seen, waiting = set(starts), list(starts)
        while waiting:
            fresh = set(self.edges[waiting.pop()].values()) - seen
            seen |= fresh
            waiting += fresh
        return seen

    def held_by(self, root, words=range(ROOT_WORDS)):
        others = [to for (owner, word), to in self.roots.items() if owner != root or word not in words]
        return self.reached(self.roots.values()) - self.reached(others)

    def total(self, blocks):
        return sum(self.sizes[block] for block in blocks), len(blocks)

    def check(self, report):
        def figures(holders, name):
            found = [(one["bytes"], one["blocks"]) for one in holders if one["name"].startswith(name)]
            return found[0] if found else (0, 0)

        leaks, holders = report["leaks"], report["holders"]
        live = self.reached(self.roots.values())
        lost = set(range(len(self.sizes))) - live
        assert (leaks["lost_bytes"], leaks["lost_blocks"]) == self.total(lost)
        below = {block: self.reached([block]) & lost for block in lost}
        tops = {min(below[block] & {other for other in lost if block in below[other]}) for block in lost
                if all(other in below[block] for other in lost if block in below[other])}
        assert leaks["dropped_blocks"] == len(tops)
        for root in range(GLOBALS):
            assert figures(holders, f"root{root}") == self.total(self.held_by(root))
            fields = [child for holder in holders for child in holder["children"]]
            assert figures(fields, f"root{root}.left") == self.total(self.held_by(root, range(4)))
            assert figures(fields, f"root{root}.right") == self.total(self.held_by(root, range(4, 8)))
        shared = live.difference(*(self.held_by(root) for root in range(GLOBALS + 1)))
        parts = [child for holder in holders if holder["name"] == "shared" for child in holder["children"]]
        assert sum(part["bytes"] for part in parts if "by root" in part["name"]) == self.total(shared)[0]
        assert sum(holder["bytes"] for holder in holders) == leaks["reachable_bytes"]


def written(seed, folder):
    graph = Graph(seed)
    (folder / "graph").write_text("\n".join([*graph.lines, "m 16" if seed % 2 else "m 1", ""]))
    return graph


@pytest.mark.parametrize("seed", range(12))
def test_a_running_process(seed, started, scan, program, tmp_path):
    graph = written(seed, tmp_path)
    options = ["", "sample_bytes=1", "hardening=strict"][seed % 3]
    with started(program("leaks_graph"), tmp_path / "graph", options=options) as process:
        graph.check(scan(process.pid))


@pytest.mark.parametrize("seed", range(12, 18))
def test_guarded_blocks(seed, started, scan, program, tmp_path):
    graph = written(seed, tmp_path)
    options = ["guard_bytes=1", "guard_bytes=1,guard_start=1", "guard_bytes=1000,hardening=strict"][seed % 3]
    with started(program("leaks_graph"), tmp_path / "graph", options=options) as process:
        graph.check(scan(process.pid))


@pytest.mark.parametrize("seed", [20, 21])
def test_a_core_from_gcore(seed, started, scan, program, tmp_path):
    graph = written(seed, tmp_path)
    with started(program("leaks_graph"), tmp_path / "graph") as process:
        subprocess.run(["gcore", "-o", tmp_path / "core", str(process.pid)], check=True, capture_output=True)
    graph.check(scan(tmp_path / f"core.{process.pid}"))


@pytest.mark.parametrize("seed", [22, 23, 24])
def test_a_core_from_the_kernel(seed, started, scan, program, tmp_path):
    limit = resource.getrlimit(resource.RLIMIT_CORE)[1]
    if limit == 0 or not Path("/proc/sys/kernel/core_pattern").read_text().startswith("core"):
        pytest.skip("the kernel writes no core file into the working directory")
    graph = written(seed, tmp_path)
    with started(program("leaks_graph"), tmp_path / "graph", cwd=tmp_path, status=-signal.SIGQUIT,
                 preexec_fn=lambda: signal.signal(signal.SIGQUIT, signal.SIG_DFL)) as process:
        resource.prlimit(process.pid, resource.RLIMIT_CORE, (limit, limit))
        process.send_signal(signal.SIGQUIT)
        process.wait(60)
    graph.check(scan(next(tmp_path.glob("core*"))))


def test_long_lists(started, scan, program):
    with started(program("leaks_hosts"), "long_lists", 0) as process:
        report = scan(process.pid)
    assert [report["leaks"][key] for key in ("lost_bytes", "dropped_blocks")] == [500_000 * 24, 1]
    holders = {holder["name"]: holder for holder in report["holders"]}
    [nodes] = holders["list_head"]["children"]
    assert (nodes["name"], nodes["bytes"], nodes["children"]) == ("linked blocks of 16 B", 500_000 * 16, [])
    assert 500_000 * 8 <= holders["shared"]["bytes"] < 500_000 * 8 + 4096
