"""spin searches every interleaving of the protocols of slots and of bins."""

import re
import shutil
import subprocess

import pytest


def search(root, folder, case):
    """For a model's name followed by its switches: the verifier's output."""
    model, *switches = case.split()
    source = shutil.copy(root / f"tests/model/{model}.pml", folder)
    subprocess.run(["spin", *[f"-D{name}" for name in switches], "-a", source], cwd=folder, check=True)
    subprocess.run(["gcc", "-w", "-DSAFETY", "-DNOREDUCE", "-DMEMLIM=1024", "pan.c", "-o", "pan"],
                   cwd=folder, check=True)
    # -E: a run that is over leaves its threads wherever they were.
    output = subprocess.run(["./pan", "-E", "-m200000", "-w20"], cwd=folder, capture_output=True, text=True,
                            timeout=120).stdout
    assert "max search depth too small" not in output
    return output


@pytest.mark.parametrize("case", ["slots", "slots DOUBLE_FREE", "bins"])
def test_the_protocol_holds(root, tmp_path, case):
    output = search(root, tmp_path, case)
    assert re.search(r"errors: 0\b", output) and "Search not completed" not in output, output


@pytest.mark.parametrize("case", [
    "slots BUG_NO_REVIEW",
    "slots DOUBLE_FREE BUG_NO_TOKEN_CHECK",
    "slots DOUBLE_FREE BUG_NO_VERSION_CHECK",
    "slots DOUBLE_FREE BUG_CONFIRM_ANY_SPAN",
    "slots DOUBLE_FREE BUG_CONFIRM_UNLOCKED",
    "slots DOUBLE_FREE BUG_TRUST_THE_COUNT",
    "bins BUG_NO_GRACE_PERIOD",
    "bins BUG_MARK_BEFORE_TOP",
    "bins BUG_READ_AFTER_MOVING",
    "bins BUG_NO_SLOT_IN_HAND",
    "bins BUG_NO_COPY_IN_HAND",
    "bins BUG_IGNORE_TAKEN_TO",
    "bins BUG_NO_PUTTING_BACK",
])
def test_a_broken_protocol_is_caught(root, tmp_path, case):
    assert "assertion violated" in search(root, tmp_path, case)


@pytest.mark.parametrize("switch", ["REORDER_CLAIM", "REORDER_FLUSH", "TAKE_DURING_POP"])
def test_only_a_double_free_needs_the_models_assumptions(root, tmp_path, switch):
    output = search(root, tmp_path, f"slots {switch}")
    assert re.search(r"errors: 0\b", output) and "Search not completed" not in output, output
    assert "assertion violated" in search(root, tmp_path, f"slots DOUBLE_FREE {switch}")
