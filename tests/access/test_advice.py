"""Advice on layouts: it keeps what other code relies on, it compiles, and cachegrind confirms it."""

import re

import pytest
from esan_text import reports_in, run

FIELDS = ["plain_0", "a", "cold_1", "b", "cold_2", "c", "cold_3", "last"]
compilers = pytest.mark.parametrize("compiler", ["gcc", "clang-19"])


def has_advice(struct):
    return bool(struct["suggested_order"] or struct["cold_fields"] or struct["declaration"])


@compilers
def test_declaration_compiles_and_saves_what_was_predicted(structs_of, cachegrind, compiler, pasted):
    varied = structs_of("layouts.c", compiler, "varied")["varied"]
    assert varied["instances"] == 2000
    text = "\n".join(varied["declaration"])
    for member in ["void (*(*handlers[3])(int, ...))(void);", "const char *const names[2][3];",
                   "unsigned int ready : 1;\n    unsigned int level : 5;", "volatile size_t (*rows)[4];",
                   "enum state { IDLE = -1, BUSY, DONE = 200 } state;", "_Atomic int users;"]:
        assert member in text
    output, before = cachegrind("layouts.c", compiler, varied["cache"], "varied")
    new_output, after = cachegrind("layouts.c", compiler, varied["cache"], "varied",
                                   flags=pasted(varied))
    assert new_output.split()[0] == output.split()[0] and int(new_output.split()[1]) <= varied["size"]
    assert before - after == pytest.approx(varied["saved_misses"], rel=0.2)
    assert varied["saved_share"] == pytest.approx((before - after) / before, abs=0.1)


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_classes_keep_their_bases_and_compile(structs_of, cachegrind, compiler, pasted):
    structs = structs_of("layouts.cc", compiler)
    book, box = list(structs.values())[:2]
    book, box = (book, box) if book["name"] == "shop::Book" else (box, book)
    assert book["suggested_order"][1] == "id" and "constructed" in book["caution"]
    assert book["declaration"][0] == "class Book : public shop::Item {"
    assert box["declaration"][0].startswith("template <> struct Box<long")
    assert not any(has_advice(struct) for name, struct in structs.items() if name.startswith("std::"))
    output, before = cachegrind("layouts.cc", compiler, book["cache"])
    new_output, after = cachegrind("layouts.cc", compiler, book["cache"], flags=pasted(book, box))
    assert new_output == output
    assert before - after == pytest.approx(book["saved_misses"] + box["saved_misses"], rel=0.3)


@compilers
@pytest.mark.parametrize("use", ["nothing", "write_member", "copy_all"])
def test_harmless_uses_keep_nothing(structs_of, compiler, use):
    plain = structs_of("layouts.c", compiler, "plain", use)["plain"]
    order = plain["suggested_order"]
    places = sorted(order.index(name) for name in "abc")
    assert order[0] == "plain_0" and places[2] - places[0] == 2
    assert plain["kept"] == [] and "Initialisers" in plain["caution"]


@compilers
@pytest.mark.parametrize("name, use, why", [
    ("plain", "bytes", "raw bytes"),
    ("plain", "write", "a file or a socket"),
    ("plain", "fwrite", "a file or a socket"),
    ("plain", "write_copy", "a file or a socket"),
    ("plain", "write_buffer", "a file or a socket"),
    ("plain", "mapped", "mapped memory"),
    ("overlaid", "", "a union overlays it with raw"),
    ("packed", "", "packed"),
    ("aligned", "", "alignment"),
    ("lent", "", "borrow(), which is not instrumented"),
    ("stat", "", "system header")])
def test_whole_layout_stays(structs_of, compiler, name, use, why):
    struct = structs_of("layouts.c", compiler, name, use)[name]
    assert not has_advice(struct)
    assert struct["kept"][0].startswith("The layout stays") and why in struct["kept"][0]


@compilers
@pytest.mark.parametrize("name, use, kept, why", [
    ("headed", "", 4, "header starts the same way"),
    ("plain", "cast", 4, "also used as alias"),
    ("plain", "short", 5, "only 96 bytes"),
    ("plain", "copy_start", 4, "covers only its start")])
def test_prefix_stays(structs_of, compiler, name, use, kept, why):
    struct = structs_of("layouts.c", compiler, name, use)[name]
    assert why in struct["kept"][0] and f"up to {FIELDS[kept - 1]} stay" in struct["kept"][0]
    assert struct["suggested_order"] or kept > 4, "c can still move up to b"
    assert struct["suggested_order"][1:kept] in ([], FIELDS[1:kept])
    assert not set(struct["cold_fields"]) & set(FIELDS[:kept])


@compilers
def test_ends_and_ranges_stay(structs_of, compiler):
    tailed = structs_of("layouts.c", compiler, "tailed")["tailed"]
    assert tailed["suggested_order"][-1] == "text" and tailed["cold_fields"] == []
    order = structs_of("layouts.c", compiler, "plain", "fill_end")["plain"]["suggested_order"]
    assert order[5:] == FIELDS[5:]
    order = structs_of("layouts.c", compiler, "plain", "fill_middle")["plain"]["suggested_order"]
    assert not order or "b cold_2 c" in " ".join(order)


@compilers
@pytest.mark.parametrize("name, use", [("plain", "one"), ("plain", "few"), ("small", "")])
def test_silent_where_little_would_be_saved(structs_of, compiler, name, use):
    struct = structs_of("layouts.c", compiler, name, use)[name]
    assert struct["writes"] > 50000 and not has_advice(struct) and struct["saved_misses"] == 0


@compilers
def test_lines_are_counted_at_real_addresses(instrument, structs_of, compiler):
    lines, new_lines = map(float, run(instrument("straddling.c", f"--fields {compiler} -O2")).stdout.split())
    edge = structs_of("straddling.c", compiler)["edge"]
    assert new_lines > 1.5
    assert (edge["hot_lines"], edge["suggested_hot_lines"]) == pytest.approx((lines, new_lines), abs=0.05)
    assert structs_of("straddling.c", compiler, "without a")["edge"]["suggested_order"] == []


def test_example_gains_what_its_order_and_its_split_promise(structs_of, cachegrind):
    source = "../../examples/particles.c"
    particle = structs_of(source, "gcc", "5")["particle"]
    assert particle["suggested_order"] == "position velocity mass next name origin history notes".split()
    assert (particle["hot_lines"], particle["suggested_hot_lines"]) == (4, 1)
    assert (particle["cold_fields"], particle["hot_size"]) == (["name", "origin", "history", "notes"], 32)
    output, before = cachegrind(source, "gcc", particle["cache"], "5")
    for flag, key in [("-DREORDERED", "saved_misses"), ("-DSPLIT", "split_saved_misses")]:
        new_output, after = cachegrind(source, "gcc", particle["cache"], "5", flags=[flag])
        assert new_output == output and before - after == pytest.approx(particle[key], rel=0.25)


@pytest.mark.parametrize("source, command", [("layouts.cc", "g++"), ("structs.c", "gcc")])
def test_report_fits_on_two_screens(instrument, source, command):
    report = run(instrument(source, f"--fields {command} -O2")).stderr.split("Field heat")[-1]
    lines = [line for line in report.splitlines() if not line.startswith("==")]
    assert len(lines) <= 80 and max(map(len, lines)) <= 100
    assert re.search(r"\d+ instances", report)
    assert re.search(r"This order would save [\d.]+ k misses, \d+% of the program's:\n +\w+ ", report)


@pytest.mark.parametrize("options", ["", "report_threshold=9", "record_snapshots=1", "sample_freq=20",
                                     "snapshot_step=2"])
def test_series_are_printed_only_on_request(instrument, options):
    report = reports_in(run(instrument("structs.c", "--fields gcc -O2"), ESAN_OPTIONS=options).stderr)[-1]
    assert report.total > 0
    assert (report.samples is None and not report.series) == (options in ("", "report_threshold=9"))
