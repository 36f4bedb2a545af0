"""The installed tree, the tarball and the .deb, each in a temporary folder."""

import re
from pathlib import Path

import pytest
from installed import check_cc, check_cmake, check_pkg_config, check_run_and_page, run


@pytest.fixture(scope="module")
def moved(build, tmp_path_factory):
    """Installed in one place and then moved to another."""
    folder = tmp_path_factory.mktemp("tree").resolve()
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def packages(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages").resolve()
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", folder, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def deb(packages):
    [path] = packages.glob("glassheap_*.deb")
    return path


@pytest.fixture(scope="module")
def unpacked_deb(packages, deb):
    run("dpkg-deb", "--extract", deb, packages / "root")
    return packages / "root/usr"


@pytest.fixture(params=["moved", "unpacked_deb"])
def prefix(request):
    return request.getfixturevalue(request.param)


def test_run_and_the_page(prefix, tmp_path):
    check_run_and_page(prefix, tmp_path)


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_cc(prefix, tmp_path, build, compiler):
    check_cc(prefix, tmp_path, compiler, build)


def test_a_cmake_project(prefix, tmp_path):
    check_cmake(prefix, tmp_path)


def test_pkg_config_in_a_private_prefix(moved, tmp_path):
    check_pkg_config(moved, tmp_path)


def test_pkg_config_in_the_system_prefix(unpacked_deb, tmp_path):
    assert "rpath" not in (unpacked_deb / "lib/pkgconfig/glassheap.pc").read_text()
    check_pkg_config(unpacked_deb, tmp_path, LD_LIBRARY_PATH=f"{unpacked_deb}/lib")


def test_the_command_works_through_a_link(moved, tmp_path):
    (tmp_path / "link").symlink_to(moved / "bin/glassheap")
    maps = run(tmp_path / "link", "run", "cat", "/proc/self/maps", cwd=tmp_path).stdout
    assert f"{moved}/lib/libglassheap.so" in maps


def test_the_tarball(packages, tmp_path):
    [tarball] = packages.glob("glassheap-*.tar.gz")
    run("tar", "-xf", tarball, "-C", tmp_path)
    [prefix] = tmp_path.resolve().iterdir()
    check_run_and_page(prefix, tmp_path)
    # The field report loads the disassembler, which must be the one that came along.
    source = Path(__file__).resolve().parents[1] / "access/structs.c"
    glassheap = prefix / "bin/glassheap"
    run(glassheap, "cc", "--fields", "gcc", "-O2", "-pthread", source, "-o", tmp_path / "structs")
    said = run(glassheap, "run", "-o", "structs.ghr", "./structs", cwd=tmp_path, LD_DEBUG="libs").stderr
    folders = re.findall(r"calling init: (.*)/libcapstone", said)
    assert {Path(folder).resolve() for folder in folders} == {prefix / "libexec/bundle"}


def test_the_deb_depends_on_each_library_that_the_command_needs(deb, unpacked_deb):
    depends = {entry.split()[0] for entry in run("dpkg-deb", "--field", deb, "Depends").stdout.split(",")}
    dynamic = run("readelf", "--dynamic", unpacked_deb / "bin/glassheap").stdout
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert "libc.so.6" in needed
    for name in needed:
        owners = re.findall(r"^[^:]+", run("dpkg-query", "--search", f"*/{name}").stdout, re.M)
        assert set(owners) & depends, name
    files = run("dpkg-query", "--listfiles", *depends).stdout
    for loaded_later in ("libsqlite3", "libdw", "libjansson", "libdeflate", "liblzma", "libcapstone",
                         "libmicrohttpd", "libncursesw", "libzstd", "liblz4", "libelf", "libz", "libm"):
        assert f"/{loaded_later}.so." in files


def test_the_deb_is_owned_by_root_and_readable_by_all(deb):
    for entry in run("dpkg-deb", "--contents", deb).stdout.splitlines():
        assert re.match(r"(drwxr-xr-x|-rwxr-xr-x|-rw-r--r--|lrwxrwxrwx) root/root ", entry), entry
