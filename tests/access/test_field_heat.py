"""Reads and writes by field: exact counts, how types are found, and when they are certain.

long_field_heat.py has the same programs under every compiler and level."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from esan_text import run
from field_counts import C_IDIOMS, USES, check_c_idioms, check_containers, check_homes, counts, record

HERE = Path(__file__).resolve().parent
USUAL = "--fields gcc -O2"
BOTH = [USUAL, "--fields clang-19 -O2"]


@pytest.fixture(scope="module")
def recorded(glassheap, tmp_path_factory):
    return lambda *command, **environment: record(
        glassheap, tmp_path_factory.mktemp("recording"), *command, **environment)


@pytest.mark.parametrize("command", BOTH + ["--fields gcc -O0", "--fields clang-14 -O0"])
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
    assert counts(structs["left"])["g"] == (1000, 0)
    assert len(structs) == 8, "an array of numbers is no struct"
    assert {struct["certainty"] for struct in structs.values()} == {"certain"}


def test_the_report_says_that_the_disassembler_is_missing(glassheap, instrument, tmp_path):
    for major in range(3, 10):
        (tmp_path / f"libcapstone.so.{major}").write_text("not a library")
    run(glassheap, "run", "-o", tmp_path / "r", instrument("structs.c", USUAL), LD_LIBRARY_PATH=str(tmp_path))
    structs = json.loads(run(glassheap, "report", "--json", tmp_path / "r").stdout)["structs"]
    notes = [struct["note"] for struct in structs if struct["certainty"] == "unknown"]
    assert notes and all("install libcapstone" in note for note in notes)


def test_layout_ratio_and_sites(instrument, recorded):
    structs = recorded(instrument("structs.c", USUAL))
    node = structs["node"]
    assert node["size"] == 144
    assert [(field["offset"], field["size"], field["hot"]) for field in node["fields"]] == [
        (0, 8, True), (8, 120, False), (128, 4, False), (136, 8, True)]
    assert node["fragmentation_ratio"] == 51000 + 1000 + 51
    assert "use_list (structs.c:" in node["sites"][0]
    assert structs["counters"]["sites"] == ["global totals"]


@pytest.mark.parametrize("command", BOTH + [
    "--fields gcc -O0", "--fields clang-19 -O0", "--fields gcc -O3 -fno-pie -no-pie -gdwarf-4"])
def test_structs_count_wherever_c_keeps_them(instrument, recorded, command):
    check_homes(recorded(instrument("homes.c", command)))


@pytest.mark.parametrize("command", ["--fields g++ -O2", "--fields clang++-19 -O2"])
def test_structs_count_in_containers_and_text_does_not(instrument, recorded, command):
    check_containers(recorded(instrument("containers.cc", command)))


@pytest.mark.parametrize("command", BOTH)
def test_what_cannot_be_known_is_not_certain(instrument, recorded, command):
    structs = recorded(instrument("doubts.c", command))
    assert counts(structs["among_text"]) == {"first": (0, 0), "second": (0, USES)}
    assert counts(structs["in_union"]) == {"number": (0, 0), "other": (0, USES)}
    for name in ("among_text", "in_union"):
        assert structs[name]["certainty"] == "likely"
        assert "may have been to it are not counted" in structs[name]["note"]
    also_local = structs["also_local"]
    assert (counts(also_local)["value"], also_local["certainty"]) == (
        ((0, USES), "likely") if "gcc" in command else ((1, 2 * USES), "certain"))
    assert ("A local variable" in also_local.get("note", "")) == ("gcc" in command)
    assert counts(structs["(unknown type)"]) == {"+0": (0, USES), "+48": (USES, 0)}
    assert "GLASSHEAP_TYPES" in structs["(unknown type)"]["note"]


@pytest.mark.parametrize("command", BOTH)
def test_idioms(instrument, recorded, command):
    check_c_idioms(recorded(instrument("idioms.c", command)))


@pytest.mark.parametrize("command", BOTH)
def test_locals_and_constants_count_or_leave_a_doubt(instrument, recorded, command):
    structs = recorded(instrument("doubts.c", command))
    handed_on = structs["handed_on"]
    assert (counts(handed_on)["other"], handed_on["certainty"]) == ((USES, USES), "certain")
    for name, other in ("in_hookless", (0, USES)), ("in_loop", (1, USES)), ("constant", (USES, 0)):
        if "gcc" in command:
            assert structs[name]["certainty"] == "likely" and "not counted under gcc" in structs[name]["note"]
        else:
            assert (counts(structs[name])["other"], structs[name]["certainty"]) == (other, "certain")
    if "clang" in command:
        assert counts(structs["split"]) == {"sum": (USES, USES + 1), "cold": (0, 0), "step": (USES, 1)}


def test_fills_of_arrays_count_for_each_element(instrument, recorded):
    structs = recorded(instrument("doubts.c", USUAL))
    assert counts(structs["swept"]) == {"value": (0, USES + 3000), "other": (0, 3000)}
    assert (structs["swept"]["certainty"], structs["torn"]["certainty"]) == ("certain", "likely")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_aarch64_code_is_typed(program, tmp_path, level):
    run("aarch64-linux-gnu-gcc", level, "-g", "-fsanitize=thread", "-shared", "-fPIC", "-nostdlib",
        "-fstack-reuse=none", "-Wl,--build-id=none", HERE / "idioms.c", "-o", tmp_path / "idioms.so")
    proven = set(run(program("access_read_claims"), tmp_path / "idioms.so").stdout.split())
    assert {f"{name}.{field}" for name in C_IDIOMS for field in ("hot", "warm")} - proven <= {
        "previous.hot", "previous.warm", "in_variant.hot", "in_variant.warm"}
    assert not [field for field in proven if field.endswith(".cold")]


@pytest.mark.parametrize("command", BOTH)
def test_long_fills_of_a_struct_or_a_field_count(instrument, recorded, command):
    large = recorded(instrument("doubts.c", command))["large"]
    assert counts(large) == {"first": (0, USES), "text": (0, 2 * USES), "last": (0, USES)}
    assert large["certainty"] == "certain"


def test_a_pointer_to_numbers_is_certain_only_while_every_access_is_seen(instrument, recorded):
    program = instrument("doubts.c", USUAL)
    short, long = recorded(program), recorded(program, "20000000")
    assert [(counts(short[name])["value"], short[name]["certainty"]) for name in ("often", "seldom")] == [
        ((0, 3 * USES), "certain"), ((0, USES), "certain")]
    assert sum(counts(long[name])["value"][1] for name in ("often", "seldom")) == 20_000_000
    for name in ("often", "seldom"):
        assert long[name]["certainty"] == "likely" and "estimated from samples" in long[name]["note"]


def test_program_run_alone_names_fields_mid_run_and_at_exit(instrument):
    _, middle, end = run(instrument("structs.c", USUAL), PATH="").stderr.split("Field heat")
    for report in (middle, end):
        assert re.search(r"\bkey +50000 +1000\b", report)
    assert "twin" in end and "twin" not in middle


@pytest.mark.parametrize("setting", ["use_cast=struct only_cast", " 56 = only_cast ;\r\n"])
def test_user_names_a_type(instrument, recorded, setting):
    structs = recorded(instrument("doubts.c", USUAL), GLASSHEAP_TYPES=setting)
    assert structs["only_cast"]["certainty"] == "named"
    assert counts(structs["only_cast"])["g"] == (USES, 0)
    assert "(unknown type)" not in structs


def test_bad_type_names_are_explained(instrument):
    setting = "use_lefts=middle,nonsense,use_lefts=right"
    text = run(instrument("structs.c", USUAL), GLASSHEAP_TYPES=setting).stderr
    assert "ignoring 'use_lefts=middle' in GLASSHEAP_TYPES: the debug information has no struct" in text
    assert "ignoring 'nonsense'" in text
    assert re.search(r"\bright\b", text) and not re.search(r"\bleft\b", text)


def test_threshold(instrument, recorded):
    structs = recorded(instrument("structs.c", USUAL), ESAN_OPTIONS="report_threshold=103000")
    assert set(structs) == {"point", "node"}


def test_stripped_program_gets_offsets_and_the_cause(instrument, tmp_path):
    stripped = shutil.copy(instrument("structs.c", USUAL), tmp_path)
    subprocess.run(["strip", stripped], check=True)
    text = run(stripped).stderr
    assert "has no debug information" in " ".join(text.split())
    assert re.search(r"\+136 +50000 +1000\b", text)


def test_stripped_program_lists_no_text(instrument, tmp_path):
    stripped = shutil.copy(instrument("containers.cc", "--fields g++ -O2"), tmp_path)
    subprocess.run(["strip", stripped], check=True)
    listed = re.search(r"Field heat: (\d+) structs", run(stripped).stderr)
    assert int(listed[1]) < 20, "its text has 200 lengths"


def test_without_the_command_there_are_offsets(instrument, library, tmp_path):
    for file in Path(library).parent.glob("libglassheap*.so*"):
        shutil.copy(file, tmp_path)
    text = run(instrument("structs.c", USUAL), LD_LIBRARY_PATH=str(tmp_path), PATH="").stderr
    assert "the glassheap command could not be run" in text
    assert re.search(r"1000 blocks of 144 bytes.*\n.*\+0 +50000 reads +1000 writes", text)


@pytest.mark.parametrize("counts_given", [b"", b"x" * 1000])
def test_damaged_counts_are_refused(glassheap, counts_given):
    done = subprocess.run([glassheap, "cc", "--name-fields", "1"], input=counts_given, capture_output=True)
    assert done.returncode == 1 and b"no field counts" in done.stderr
