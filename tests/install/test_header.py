"""The weak functions of <glassheap.h> are there exactly when the library is."""

import re

import pytest
from installed import CONSUMER, run

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror"]


@pytest.mark.parametrize("position", [("-fPIE", "-pie"), ("-fno-pie", "-no-pie")], ids=["pie", "no-pie"])
@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-O0 -std=c99"),
    ("gcc", "-O2 -flto"),
    ("g++", "-O2 -std=c++11"),
    ("clang-14", "-O2"),
    ("clang-19", "-O2 -fdata-sections -fuse-ld=lld -Wl,--gc-sections"),
])
def test_each_way_to_get_the_library(root, build, library, tmp_path, compiler, flags, position):
    def found(*libraries, **variables):
        run(compiler, *STRICT, *flags.split(), *position, f"-I{root}/include", CONSUMER / "asks.c",
            *libraries, "-o", tmp_path / "asks")
        return run(tmp_path / "asks", **variables).stdout

    assert found() == "found 0\n"
    assert run(tmp_path / "asks", LD_PRELOAD=library).stdout == "found 4\n"
    assert found("-Wl,--as-needed", f"-L{build}", "-lglassheap", LD_LIBRARY_PATH=str(build)) == "found 4\n"
    assert found(build / "libglassheap.a") == "found 4\n"


def test_the_manual_names_all_that_the_header_declares(root):
    header = (root / "include/glassheap.h").read_text()
    functions = re.findall(r"^GLASSHEAP_API \w+ (\w+)\(", header, re.M)
    fields = re.findall(r"^    uint64_t (\w+);", header, re.M)
    codes = re.findall(r"^#define (M_\w+)", header, re.M)
    assert functions and fields and codes
    page = (root / "docs/c-api.md").read_text()
    assert [name for name in functions + fields + codes if not re.search(rf"\b{name}\b", page)] == []
    assert [name for name in functions if name not in (root / "packaging/glassheap.3.in").read_text()] == []
