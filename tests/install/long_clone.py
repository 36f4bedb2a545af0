"""Builds a clone of the repository, installs it, deletes it and uses what was installed."""

import shutil

from installed import check_cc, check_cmake, check_pkg_config, check_run_and_page, run


def test_installing_from_a_git_url(root, tmp_path):
    checkout, prefix = tmp_path / "checkout", tmp_path.resolve() / "prefix"
    run("git", "clone", root.as_uri(), checkout)
    run("make", "install", f"PREFIX={prefix}", "BUILD=build", cwd=checkout)
    assert run("git", "status", "--porcelain", cwd=checkout).stdout == ""
    shutil.rmtree(checkout)

    check_run_and_page(prefix, tmp_path)
    check_cc(prefix, tmp_path, "gcc", checkout)
    check_cc(prefix, tmp_path, "clang-19", checkout)
    check_cmake(prefix, tmp_path / "consumer")
    check_pkg_config(prefix, tmp_path)


def test_building_with_a_distributions_flags(root, tmp_path):
    prefix = tmp_path.resolve() / "prefix"
    flags = f"-DCMAKE_C_FLAGS='-flto=auto -ffat-lto-objects' -DCMAKE_INSTALL_RPATH={prefix}/lib"
    run("make", "install", f"PREFIX={prefix}", f"BUILD={tmp_path}/build", f"CMAKE_FLAGS={flags}", cwd=root)
    check_run_and_page(prefix, tmp_path)
    assert "PATH" not in run("readelf", "--dynamic", prefix / "lib/libglassheap.so").stdout
