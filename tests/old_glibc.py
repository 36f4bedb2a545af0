"""glibc 2.28, from conda-forge's sysroot, and a C++ library that runs on it. micromamba fetches them into a
cache folder."""

import platform
import shutil

import pytest
from machine import output_of

PACKAGES = ["sysroot_linux-64=2.28", "libstdcxx", "libgcc"]


def fetch_old_glibc(cache):
    """Gives the folder, which has the C++ library in lib, and the sysroot within it."""
    sysroot = cache / "x86_64-conda-linux-gnu/sysroot"
    if not (sysroot / "lib64/libc-2.28.so").exists():
        if platform.machine() != "x86_64" or not shutil.which("micromamba"):
            pytest.skip("glibc 2.28 needs an x86-64 host with micromamba on its PATH")
        output_of("micromamba", "create", "--yes", "--quiet", "--prefix", cache, "--channel", "conda-forge",
                  *PACKAGES)
    return cache, sysroot
