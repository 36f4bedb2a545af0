"""The miss curve of a real program, Lua, against an exact simulation of the same accesses."""

import sys

import pytest
from esan_text import run
from miss_curves import HERE, TOLERANCE, curve_of, exact_curve, recorded_working_set, worst_error

sys.path.insert(0, str(HERE.parents[1]))
from bench import sources  # noqa: E402
from bench.harness import Bench  # noqa: E402

# What makes each compiler call a hook for every access. The hooks are those of exact_lru.c.
HOOKED = {
    "gcc": "-fsanitize=thread --param=tsan-instrument-func-entry-exit=0 -fno-builtin-memcpy",
    "clang-19": "-fsanitize=kernel-address -mllvm -asan-stack=0 -mllvm -asan-globals=0 -mllvm -asan-opt=0 "
                "-mllvm -asan-use-stack-safety=0 -mllvm -asan-instrumentation-with-call-threshold=0 "
                "-mllvm -asan-kernel-mem-intrinsic-prefix"}
# Visits 20 MiB of tables in no order, so that it misses far more often than the benchmark's script.
SCATTERED = """
math.randomseed(1)
local items, sum = {}, 0
for i = 1, 100000 do items[i] = {i, i + 1, weight = i} end
for i = 1, 1000000 do
    local item = items[math.random(1, 100000 >> (i % 8))]
    sum = sum + item[1] + item.weight
end
"""


@pytest.mark.parametrize("compiler", HOOKED)
def test_lua(build, glassheap, library, preloaded, tmp_path, compiler):
    bench = Bench(build, library, tmp_path)
    name = compiler.split("-")[0]
    measured = sources.build(bench, sources.LUA, [glassheap, "cc", "--misses", compiler],
                             f"lua-{name}-misses")
    files = [file for file in sources.fetch(bench, sources.LUA).glob(sources.LUA.files)
             if (measured.parent / f"{file.stem}.o").exists()]
    sources.call([compiler, "-O2", *sources.LUA.flags, *HOOKED[compiler].split(), "-c", *files], tmp_path)
    run(compiler, "-O2", "-DHOOKS", *tmp_path.glob("*.o"), HERE / "exact_lru.c", "-Wl,--wrap=memcpy",
        *sources.LUA.libraries, "-o", tmp_path / "lua")

    for arguments in ([HERE.parents[1] / "bench/workloads/mix.lua", "0.1"], ["-e", SCATTERED]):
        accesses, exact = exact_curve(tmp_path / "lua", *arguments, **preloaded())
        recording = tmp_path / f"{accesses}.ghr"
        working_set = recorded_working_set(glassheap, recording, measured, *arguments)
        curve = curve_of(working_set)
        print(f"{compiler}: {exact[4096]:.4f} miss in 4 KiB; worst error {worst_error(curve, exact):.4f}")
        assert working_set["misses"]["accesses"] == pytest.approx(accesses, rel=0.05)
        assert worst_error(curve, exact) < TOLERANCE
        # Lua misses so seldom that a curve of zeroes could pass that.
        assert curve == pytest.approx(exact, rel=0.25, abs=0.003)
