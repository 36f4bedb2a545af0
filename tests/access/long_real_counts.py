"""Field counts on Lua, whose objects share a header and are all cast through one union."""

import json
import sys
from pathlib import Path

import pytest
from esan_text import run

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from bench import sources  # noqa: E402
from bench.harness import Bench  # noqa: E402

# Each turn makes a closure, its upvalue and two tables, and the collector marks those that are kept.
SCRIPT = """
local kept = {}
for i = 1, 200000 do
    local box = {{i}}
    kept[i % 5000 + 1] = function() return box end
end
"""


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_each_kind_of_object_counts_under_its_own_name(build, glassheap, library, tmp_path, compiler):
    lua = sources.build(Bench(build, library, tmp_path), sources.LUA, [glassheap, "cc", "--fields", compiler],
                        f"lua-{compiler.split('-')[0]}-fields")
    run(glassheap, "run", "-o", tmp_path / "lua.ghr", "--", lua, "-e", SCRIPT)
    report = json.loads(run(glassheap, "report", tmp_path / "lua.ghr", "--json").stdout)
    instances = {struct["name"]: struct["instances"] for struct in report["structs"]}
    assert instances["lua_State"] < 10
    assert [instances[name] for name in ("LClosure", "UpVal", "Table")] == pytest.approx(
        [200000, 200000, 400000], rel=0.02)
    assert not any(struct["suggested_order"] for struct in report["structs"] if struct["name"] == "Proto")
