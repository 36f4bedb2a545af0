"""Reads and writes by field: exact counts, how types are found, and the advice."""

import json
import re
import shutil
import subprocess

import pytest
from esan_text import run

BUILDS = [f"--fields {compiler} {level}"
          for compiler in ("gcc", "clang-14", "clang-19") for level in ("-O0", "-O2")]
USUAL = "--fields gcc -O2"


@pytest.fixture(scope="module")
def recorded(glassheap, tmp_path_factory):
    """The `structs` of a run, by name."""
    def record(*command, **environment):
        recording = str(tmp_path_factory.mktemp("recording") / "fields.ghr")
        run(glassheap, "run", "-o", recording, "--", *command, **environment)
        report = json.loads(run(glassheap, "report", recording, "--json").stdout)
        return {struct["name"]: struct for struct in report["structs"]}

    return record


def counts(struct):
    return {field["name"]: (field["reads"], field["writes"]) for field in struct["fields"]}


@pytest.mark.parametrize("command", BUILDS + ["--fields gcc -O2 -fno-pie -no-pie -gdwarf-4"])
def test_counts_are_exact(instrument, recorded, command):
    structs = recorded(instrument("structs.c", command))
    assert counts(structs["node"]) == {
        "key": (50000, 1000), "label": (0, 0), "rare": (0, 1000), "next": (50000, 1000)}
    assert counts(structs["twin"]) == {"first": (2000, 0), "filler": (0, 0), "last": (0, 2000)}
    assert counts(structs["point"]) == {"x": (100000, 1000), "y": (0, 100000), "z": (100000, 100001)}
    assert counts(structs["counters"]) == {"hits": (5000, 5000), "misses": (0, 1), "corner": (0, 1)}
    assert counts(structs["packet"]) == {"length": (1325, 50), "kind": (0, 0), "payload": (0, 1275)}
    assert counts(structs["shared"]) == {"events": (1, 40000), "idle": (0, 1)}
    assert counts(structs["lone"]) == {
        "weight": (0, 1000), "tag": (1000, 0), "spare": (0, 0), "unused": (0, 0)}
    assert counts(structs["(unknown type)"]) == {"+0": (0, 1000), "+48": (1000, 0)}
    assert len(structs) == 8, "an array of numbers is no struct"
    assert [structs[name]["certainty"] for name in ("node", "counters", "lone", "(unknown type)")] == [
        "certain", "certain", "likely", "unknown"]
    assert "left" in structs["(unknown type)"]["note"] and "right" in structs["(unknown type)"]["note"]


@pytest.mark.parametrize("command", [
    "--fields g++ -O0", "--fields g++ -O2", "--fields clang++-14 -O0", "--fields clang++-19 -O2"])
def test_classes(instrument, recorded, command):
    structs = recorded(instrument("classes.cc", command))
    assert counts(structs["shop::Book"])["price"] == (2000, 1)
    assert structs["shop::Book"]["suggested_order"][1:] == ["id", "price", "title"]
    order = counts(structs["shop::Order"])
    assert order["quantity"][1] >= 2000 + order["discount"][1]
    assert counts(structs["shop::Account"])["opened"][0] == 2000
    assert not any(struct["suggested_order"] for name, struct in structs.items() if name.startswith("std::"))


def test_layout_ratio_and_advice(instrument, recorded):
    structs = recorded(instrument("structs.c", USUAL))
    node = structs["node"]
    assert node["size"] == 144
    assert [(field["offset"], field["size"], field["hot"]) for field in node["fields"]] == [
        (0, 8, True), (8, 120, False), (128, 4, False), (136, 8, True)]
    assert node["fragmentation_ratio"] == 51000 + 1000 + 51
    assert node["suggested_order"] == ["key", "next", "rare", "label"]
    assert (node["hot_lines"], node["suggested_hot_lines"]) == (2, 1)
    assert (node["cold_fields"], node["hot_size"]) == (["label", "rare"], 16)
    assert "use_list (structs.c:" in node["sites"][0]
    assert structs["counters"]["sites"] == ["global totals"]
    assert structs["point"]["suggested_order"] == structs["twin"]["cold_fields"] == []


def test_program_run_alone_names_fields_mid_run_and_at_exit(instrument):
    _, middle, end = run(instrument("structs.c", USUAL), PATH="").stderr.split("Field heat")
    for report in (middle, end):
        assert re.search(r"\bkey +50000 +1000\b", report)
        assert "cover 2 cache lines, and would cover 1" in report
    assert "twin" in end and "twin" not in middle


@pytest.mark.parametrize("setting", ["use_lefts=struct left", " 56 = left ;\r\n"])
def test_user_names_a_type(instrument, recorded, setting):
    left = recorded(instrument("structs.c", USUAL), GLASSHEAP_TYPES=setting)["left"]
    assert left["certainty"] == "named"
    # A size names the array of numbers too.
    assert counts(left)["g"][0] == (1000 if "lefts" in setting else 2000)


def test_bad_type_names_are_explained(instrument):
    setting = "use_lefts=middle,nonsense,use_lefts=right"
    text = run(instrument("structs.c", USUAL), GLASSHEAP_TYPES=setting).stderr
    assert "ignoring 'use_lefts=middle' in GLASSHEAP_TYPES: the debug information has no struct" in text
    assert "ignoring 'nonsense'" in text
    assert "\nright: 56 bytes" in text


def test_threshold(instrument, recorded):
    structs = recorded(instrument("structs.c", USUAL), ESAN_OPTIONS="report_threshold=103000")
    assert list(structs) == ["point", "node"]


def test_stripped_program_gets_offsets_and_the_cause(instrument, tmp_path):
    stripped = shutil.copy(instrument("structs.c", USUAL), tmp_path)
    subprocess.run(["strip", stripped], check=True)
    text = run(stripped).stderr
    assert "has no debug information" in text
    assert re.search(r"\+136 +50000 +1000\b", text)


def test_without_the_command_there_are_offsets(instrument, library, tmp_path):
    alone = shutil.copy(library, tmp_path)
    text = run(instrument("structs.c", USUAL), LD_PRELOAD=alone, PATH="").stderr
    assert "the glassheap command could not be run" in text
    assert re.search(r"1000 blocks of 144 bytes.*\n.*\+0 +50000 reads +1000 writes", text)


@pytest.mark.parametrize("counts_given", [b"", b"x" * 1000])
def test_damaged_counts_are_refused(glassheap, counts_given):
    done = subprocess.run([glassheap, "cc", "--name-fields", "1"], input=counts_given, capture_output=True)
    assert done.returncode == 1 and b"no field counts" in done.stderr


def test_example_is_reordered_as_the_report_suggests(instrument, recorded):
    source = "../../examples/particles.c"
    before = recorded(instrument(source, USUAL), "20")["particle"]
    after = recorded(instrument(source, USUAL + " -DREORDERED"), "20")["particle"]
    assert before["suggested_order"] == [field["name"] for field in after["fields"]]
    assert (before["hot_lines"], before["suggested_hot_lines"], after["hot_lines"]) == (4, 1, 1)


def test_example_is_split_as_the_report_advises_for_a_large_array(instrument):
    source = "../../examples/particles.c"
    before, after = (run(instrument(source, USUAL + flag), "20") for flag in ("", " -DSPLIT"))
    assert "shrink from 256 to 32 bytes" in before.stderr and "For a large array, split it" in before.stderr
    assert "\nparticle: 32 bytes" in after.stderr and "For a large array" not in after.stderr
    assert after.stdout == before.stdout
