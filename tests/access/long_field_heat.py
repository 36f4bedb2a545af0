"""Field counts under every compiler and level, in shared objects, and from damaged files."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from esan_text import run
from field_counts import check_c_idioms, check_containers, check_cxx_idioms, check_homes, record

HERE = Path(__file__).resolve().parent
FLAGS = ["-O0", "-O1", "-O2", "-O3", "-Os", "-O2 -fno-pie -no-pie -gdwarf-4", "-O0 -gdwarf-4",
         "-O2 -fno-omit-frame-pointer -fstack-protector-all -fcf-protection"]


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("compiler", ["gcc", "clang-14", "clang-19"])
def test_c(glassheap, instrument, tmp_path, compiler, flags):
    structs = record(glassheap, tmp_path, instrument("homes.c", f"--fields {compiler} {flags}"))
    # gcc reaches that array by its distance from another.
    check_homes(structs, may_be_likely=["element"] if (compiler, flags) == ("gcc", "-O1") else [])


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_cxx(glassheap, instrument, tmp_path, compiler, flags):
    check_containers(record(glassheap, tmp_path, instrument("containers.cc", f"--fields {compiler} {flags}")))


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2"])
@pytest.mark.parametrize("source, compiler, check", [
    ("idioms.c", "gcc", check_c_idioms), ("idioms.c", "clang-19", check_c_idioms),
    ("idioms.cc", "g++ -std=c++17", check_cxx_idioms),
    ("idioms.cc", "clang++-19 -std=c++17", check_cxx_idioms)])
def test_idioms_short_and_long(glassheap, instrument, tmp_path_factory, source, compiler, check, level):
    program = instrument(source, f"--fields {compiler} {level}")
    for uses in (2000, 200_000 if level == "-O0" else 4_000_000):
        check(record(glassheap, tmp_path_factory.mktemp("recording"), program, str(uses)), uses)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_shared_object(glassheap, tmp_path, compiler, level):
    build = [glassheap, "cc", "--fields", compiler, level]
    (tmp_path / "main.c").write_text("int run(void);\nint main(void) { return run(); }\n")
    run(*build, "-shared", "-fPIC", "-DLIBRARY", HERE / "homes.c", "-o", tmp_path / "libhomes.so")
    run(*build, tmp_path / "main.c", tmp_path / "libhomes.so", "-o", tmp_path / "main")
    check_homes(record(glassheap, tmp_path, tmp_path / "main"))


@pytest.mark.parametrize("source, command", [
    ("homes.c", "--fields gcc -O2"), ("containers.cc", "--fields clang++-19 -O2")])
def test_damaged_code_and_debug_information(glassheap, instrument, library, tmp_path, source, command):
    program = Path(shutil.copy(instrument(source, command), tmp_path))
    # A library that has no command beside it hands the counts to the one on PATH.
    for file in Path(library).parent.glob("libglassheap*.so*"):
        shutil.copy(file, tmp_path)
    keeper = tmp_path / "glassheap"
    keeper.write_text(f"#!/bin/sh\nexec /bin/cat > {tmp_path}/counts\n")
    keeper.chmod(0o755)
    run(program, LD_LIBRARY_PATH=str(tmp_path), PATH=str(tmp_path))

    def report():
        with open(tmp_path / "counts", "rb") as counts:
            return subprocess.run([glassheap, "cc", "--name-fields", "1"], stdin=counts, capture_output=True,
                                  timeout=120, check=True).stdout

    whole, content = report(), program.read_bytes()
    assert b"warm" in whole
    names = "text|rodata|rela.dyn|debug_(?:info|abbrev|loclists|rnglists|addr)"
    sections = re.findall(rf"\.(?:{names}) +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", program).stdout)
    reports = set()
    for seed in range(200):
        chance, damaged = random.Random(seed), bytearray(content)
        start, size = (int(number, 16) for number in sections[seed % len(sections)])
        for _ in range(chance.choice([4, 40, 400])):
            damaged[start + chance.randrange(size)] = chance.choice([0, 1, 0x7f, 0xff, chance.randrange(256)])
        program.write_bytes(damaged)
        reports.add(report())
    assert len(reports) > 10, "the damage was read"
