"""Gets miss curves from the product and from exact_lru.c, and compares them."""

import json
import re
from pathlib import Path

from esan_text import run

HERE = Path(__file__).resolve().parent
TOLERANCE = 0.03
UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def exact_curve(*command, **environment):
    """The number of accesses, and the miss ratio by bytes of cache."""
    accesses, *misses = map(int, re.search(r"exact: (.*)", run(*command, **environment).stderr)[1].split())
    return accesses, {4096 << n: count / accesses for n, count in enumerate(misses)}


def printed_curves(text):
    """Each report's miss ratio by bytes of cache. The last row holds for every larger cache."""
    curves = []
    for report in text.split("Cache misses: ")[1:]:
        rows = re.findall(r"(?m)^ +([\d.]+) (\wiB) +<?([\d.]+)%", report)
        sizes = [float(number) * UNITS[unit] for number, unit, _ in rows]
        assert sizes == [4096 << n for n in range(len(rows))]
        curves.append({4096 << n: float(rows[min(n, len(rows) - 1)][2]) / 100 for n in range(19)})
    return curves


def recorded_working_set(glassheap, recording, *command):
    run(glassheap, "run", "-o", recording, "--", *command)
    return json.loads(run(glassheap, "report", recording, "--at", "end", "--json").stdout)["working_set"]


def curve_of(working_set):
    return {point["cache_bytes"]: point["miss_ratio"] for point in working_set["miss_curve"]}


def worst_error(curve, exact):
    return max(abs(curve[size] - ratio) for size, ratio in exact.items())
