"""Python's frames on every version, from conda-forge. micromamba fetches them into the build folder."""

import json
import shutil
import subprocess

import pytest
from each_python import *  # noqa: F401,F403
from each_python import TARGET, functions, in_python

VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.13t", "3.14t"]


def fetch(build, version, *packages):
    folder = build / f"python-{version}"
    if not (folder / "bin/python").exists():
        if not shutil.which("micromamba"):
            pytest.skip("other versions of Python need micromamba on the PATH")
        is_free_threaded = version.endswith("t")
        wanted = [f"python-freethreading={version[:-1]}"] if is_free_threaded else [f"python={version}"]
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", folder, "--channel",
                        "conda-forge", *wanted, *([] if is_free_threaded else packages)], check=True)
    return str(folder / "bin/python")


@pytest.fixture(params=VERSIONS)
def python(request, build):
    return fetch(build, request.param, "greenlet", "numpy", "lxml")


@pytest.mark.parametrize("version", ["3.8", "3.15"])
def test_an_unknown_version_gives_native_frames_and_says_so(waiting, build, program, version):
    expected, report = waiting(fetch(build, version), TARGET, program("python_helper.so"), "forked")
    document = json.loads(report("--json"))
    site = max(document["sites"], key=lambda site: site["live_bytes"])
    assert site["live_bytes"] >= expected["in the child"]["bytes"]
    assert document["python_unread"] == version and f"Python {version}" in report()
    assert not in_python(site) and "_PyEval_EvalFrameDefault" in functions(site)
