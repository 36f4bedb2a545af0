"""Reads the `structs` of a report, and knows the right ones for homes.c, containers.cc and the idioms."""

import json

from esan_text import run

USES = 2000
UNUSED = (0, 0)
IN_C = ["clipped", "stretched", "element", "member", "far", "part", "by_field", "global", "per_thread",
        "local", "pooled", "pooled_too", "mapped", "in_static_pool", "switched"]
IN_CXX = ["InVector", "InList", "InMap", "InHashMap", "InDeque", "Unique", "Shared", "InNewArray",
          "Inherited", "Heir", "Caught"]
C_IDIOMS = ["contained", "backwards", "previous", "first_tenant", "second_tenant", "in_arena", "in_arena_too",
            "before_data", "with_bits", "anonymous", "anonymous_too", "in_grid", "resized", "tagged",
            "in_variant", "packed", "in_slab", "in_frame", "early", "late"]
CXX_IDIOMS = ["InRows", "InMappedList", "OwnedInMap", "SharedInVector", "Reversed", "Captured", "Visited",
              "Optional", "InStdArray", "SecondBase", "Both", "InPair", "one::Twin", "two::Twin"]


def record(glassheap, folder, *command, **environment):
    """The `structs` of a run, by name."""
    recording = str(folder / "fields.ghr")
    run(glassheap, "run", "-o", recording, "--", *command, **environment)
    structs = json.loads(run(glassheap, "report", recording, "--json").stdout)["structs"]
    by_name = {struct["name"]: struct for struct in structs}
    assert len(by_name) == len(structs)
    return by_name


def counts(struct):
    return {field["name"]: (field["reads"], field["writes"]) for field in struct["fields"]}


def check_uses(structs, names, may_be_likely=(), uses=USES):
    found = {name: [counts(structs[name])[field] for field in ("hot", "cold", "warm")]
             for name in names if name in structs}
    assert found == {name: [(uses, 0), UNUSED, (0, uses)] for name in names}
    assert {name for name in names if structs[name]["certainty"] != "certain"} <= set(may_be_likely)


def check_homes(structs, may_be_likely=()):
    check_uses(structs, IN_C, may_be_likely)
    assert set(structs) - set(IN_C) <= {"object", "owner", "machine", "first_whole", "second_whole"}
    assert counts(structs["object"]) == {"next": (2 * USES, 200), "kind": (2 * USES, 200)}
    for name in ("clipped", "stretched"):
        assert counts(structs[name])["kind"] == (USES, 100), "the header counts in the whole too"
    assert counts(structs["stretched"])["items"] == (0, USES)
    assert counts(structs["owner"])["members"] == (USES, USES)
    assert counts(structs["second_whole"]) == {"part": (1500, 1500), "id": (0, 1)}
    assert structs["local"]["sites"] == ["the stack"]
    assert structs["global"]["sites"] == ["global globals"]


def check_containers(structs):
    check_uses(structs, IN_CXX)
    assert set(structs) - set(IN_CXX) <= {"Scanner", "World", "Shape"}, "no text, and no node of the library"
    assert counts(structs["Scanner"]) == {
        "a": UNUSED, "b": UNUSED, "spare": UNUSED, "text": (40000, 1), "position": (0, 40000)}


def check_c_idioms(structs, uses=USES):
    sized = {"in_sized_frame"} & set(structs)  # the optimiser may not say where it is
    check_uses(structs, [*C_IDIOMS, *sized], ["previous"], uses)
    assert set(structs) - set(C_IDIOMS) - sized <= {"link"}
    assert structs["in_slab"]["instances"] == 100


def check_cxx_idioms(structs, uses=USES):
    check_uses(structs, CXX_IDIOMS, uses=uses)
    for name, reads in ("Alternative", uses), ("VirtualBase", 2 * uses):
        assert counts(structs[name])["hot"] == (reads, 0) or structs[name]["certainty"] == "likely"
    assert structs["SecondBase"]["instances"] == 1
