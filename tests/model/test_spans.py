"""spin searches every interleaving of the span protocol."""

import re
import subprocess

import pytest


def errors_found(root, folder, *defines):
    model = root / "tests/model/spans.pml"
    subprocess.run(["spin", *[f"-D{name}" for name in defines], "-a", model], cwd=folder, check=True)
    subprocess.run(["gcc", "-O1", "-w", "-DSAFETY", "-DCOLLAPSE", "pan.c", "-o", "pan"], cwd=folder,
                   check=True)
    output = subprocess.run(["./pan", "-m200000"], cwd=folder, capture_output=True, text=True).stdout
    assert "max search depth too small" not in output and "out of memory" not in output
    return int(re.search(r"errors: (\d+)", output)[1])


@pytest.mark.parametrize("defines", [[], ["DOUBLE_FREE"]])
def test_the_protocol_holds(root, tmp_path, defines):
    assert errors_found(root, tmp_path, *defines) == 0


@pytest.mark.parametrize("defines", [["BUG_NO_CHECK_AFTER_GIVING_UP"],
                                     ["DOUBLE_FREE", "BUG_TRUST_THE_COUNT"]])
def test_a_broken_protocol_is_caught(root, tmp_path, defines):
    assert errors_found(root, tmp_path, *defines) == 1
