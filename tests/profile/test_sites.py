"""Site totals of a program whose allocations are known, through the whole library and the command."""

import json
import math
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
# function: (size, live blocks, allocated blocks)
KNOWN = {"keep_small": (40, 400000, 400000), "keep_large": (300000, 300, 300),
         "keep_every_fourth": (1000, 50000, 200000)}


def sites_of(glassheap, command, environment):
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        report = subprocess.run([glassheap, "report", str(process.pid), "--json"], check=True, timeout=300,
                                stdout=subprocess.PIPE)
    assert process.returncode == 0
    return json.loads(report.stdout)["sites"]


def total(sites, function, key):
    return sum(site[key] for site in sites if site["frames"] and site["frames"][0]["function"] == function)


def assert_exact(sites):
    for function, (size, live, allocated) in KNOWN.items():
        found = [total(sites, function, key) for key in ("live_blocks", "live_bytes", "allocated_bytes")]
        assert found == [live, size * live, size * allocated]


def test_exact_when_every_block_is_sampled(glassheap, program, preloaded):
    assert_exact(sites_of(glassheap, [program("profile_sites")], preloaded("sample_bytes=1:allow_inspect=1")))


def sites_when_linked(glassheap, root, build, folder, flags):
    subprocess.run(["gcc", "-O2", "-g", "-fno-builtin", "-pthread", f"-I{root}/tests", *flags,
                    HERE / "sites.c", build / "libglassheap.a", "-o", folder / "sites"], check=True)
    return sites_of(glassheap, [folder / "sites"], {"GLASSHEAP_OPTIONS": "sample_bytes=1:allow_inspect=1"})


@pytest.mark.parametrize("flags", [[], ["-static", "-Wl,--eh-frame-hdr"], ["-static-pie"]])
def test_exact_when_linked_into_the_program(glassheap, root, build, tmp_path, flags):
    sites = sites_when_linked(glassheap, root, build, tmp_path, flags)
    assert_exact(sites)
    stacks = [[frame["function"] for frame in site["frames"][:2]] for site in sites]
    assert ["keep_large", "main"] in stacks


def test_the_root_is_found_behind_a_long_note(glassheap, root, build, tmp_path):
    sites = sites_when_linked(glassheap, root, build, tmp_path, [f"-Wl,--build-id=0x{'ab' * 600}"])
    assert 200_000_000 in [site["allocated_bytes"] for site in sites]


def test_static_program_without_a_table_of_its_frames(glassheap, root, build, tmp_path):
    assert_exact(sites_when_linked(glassheap, root, build, tmp_path, ["-static"]))


@pytest.mark.parametrize("gap", [512 * 1024, 8192])
def test_within_sampling_error(glassheap, program, preloaded, gap):
    sites = sites_of(glassheap, [program("profile_sites")], preloaded(f"sample_bytes={gap}:allow_inspect=1"))
    for function, (size, live, allocated) in KNOWN.items():
        chance = -math.expm1(-size / gap)
        for key, blocks in (("live_bytes", live), ("allocated_bytes", allocated)):
            deviation = size * math.sqrt(blocks * (1 - chance) / chance)
            assert abs(total(sites, function, key) - size * blocks) <= 5.5 * deviation + 1


def test_stacks_name_libraries_that_were_unloaded(glassheap, program, preloaded, tmp_path):
    plugins = [tmp_path / f"{name}.so" for name in ("first", "other", "third")]
    for number, plugin in enumerate(plugins):
        subprocess.run(["gcc", "-O2", "-g", "-shared", "-fPIC", f"-DFRAME_BYTES={256 << number}",
                        HERE / "plugin.c", "-o", plugin], check=True)
    sites = sites_of(glassheap, [program("profile_sites"), *plugins], preloaded("allow_inspect=1"))
    stacks = [site["frames"] for site in sites if site["frames"][0]["function"] == "keep_under_plugin"]
    assert sorted((Path(frames[1]["module"]).name, frames[1]["function"], frames[2]["function"])
                  for frames in stacks) == [(plugin.name, "plugin_call", "main") for plugin in plugins]
