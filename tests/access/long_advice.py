"""The advice is applied to programs that rely on a layout, and to ones that plainly gain from another."""

import re
import subprocess
from itertools import product
from pathlib import Path

import pytest
from esan_text import run

RELIANCE = Path(__file__).resolve().parent / "reliance.c"
HARMLESS, RELIANT = (re.findall(r"^USE\((\w+)", part, re.M)
                     for part in RELIANCE.read_text().split("---- Reliant ----"))
compilers = pytest.mark.parametrize("compiler", ["gcc", "clang-19"])


@pytest.fixture(scope="module")
def output_with(tmp_path_factory):
    """What reliance.c prints with that declaration, or with its own for an empty one."""
    built = {}

    def output(declaration, use):
        text = "\n".join(declaration)
        if text not in built:
            program = built[text] = tmp_path_factory.mktemp("reliance") / "plain"
            program.with_suffix(".h").write_text(text)
            flags = [f'-DDECLARATION="{program}.h"'] if text else []
            subprocess.run(["gcc", "-D_GNU_SOURCE", "-DGLANCE", *flags, RELIANCE, "-o", program], check=True)
        return run(built[text], use).stdout

    return output


@compilers
@pytest.mark.parametrize("level", ["-O0", "-O2", "-O2 -D_FORTIFY_SOURCE=2"])
@pytest.mark.parametrize("use", HARMLESS + RELIANT)
def test_program_works_as_before(structs_of, output_with, compiler, level, use):
    flags = f"{level} -fno-strict-aliasing{' -DGLANCE' * (use == 'cast_in_place')}"
    item = structs_of("reliance.c", compiler, use, level=flags)["item"]
    assert output_with(item["declaration"], use) == output_with([], use)
    assert use in RELIANT or item["saved_share"] > 0.5


@pytest.mark.parametrize("source, compiler, level, home", [
    *product(["gains.c"], ["gcc", "clang-19"], ["-O0", "-O2"], ["list", "tree"]),
    *product(["gains.cc"], ["g++", "clang++-19"], ["-O0"], ["shared", "vector"]),
    *product(["gains.cc"], ["g++", "clang++-19"], ["-O2"],
             ["new", "unique", "shared", "vector", "list", "map"])])
def test_order_pays(structs_of, cachegrind, pasted, source, compiler, level, home):
    structs = structs_of(source, compiler, home, level=level)
    node = structs["node" if source == "gains.c" else "Node"]
    assert node["saved_share"] > 0.3
    assert source != "gains.c" or node["suggested_order"][:3] == ["peer", "label", "kind"]
    output, before = cachegrind(source, compiler, node["cache"], home)
    new_output, after = cachegrind(source, compiler, node["cache"], home, flags=pasted(node))
    assert new_output == output and before - after >= node["saved_misses"] / 2


@compilers
@pytest.mark.parametrize("home", ["list", "tree"])
def test_split_behind_a_pointer_pays(structs_of, cachegrind, compiler, home):
    node = structs_of("gains.c", compiler, home, "few")["node"]
    assert node["split_pointer"] and node["cold_fields"] == ["name", "weights", "notes", "more", "last"]
    output, before = cachegrind("gains.c", compiler, node["cache"], home, "few")
    new_output, after = cachegrind("gains.c", compiler, node["cache"], home, "few", flags=["-DSPLIT"])
    assert new_output == output and before - after >= node["split_saved_misses"] / 2


@pytest.mark.parametrize("source, compiler", [("layouts.cc", "g++"), ("structs.c", "gcc")])
def test_fields_and_misses_fit_on_two_screens(instrument, source, compiler):
    done = run(instrument(source, f"--fields --misses {compiler} -O2"))
    report = done.stderr.split("working set size")[-1]
    assert "Cache misses" in report and "Field heat" in report and len(report.splitlines()) <= 90
