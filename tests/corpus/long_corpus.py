"""Records every program of the corpus, and scores the findings. GLASSHEAP_CORPUS names a folder to keep the
recordings in; those that are there already are only scored again."""

import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cases import CASES


@pytest.fixture(scope="module")
def findings(glassheap, library, program, root):
    # Not pytest's folder: another user must reach the library and the sockets, whose paths must be short.
    with tempfile.TemporaryDirectory(prefix="corpus") as name:
        scratch = Path(name)
        scratch.chmod(0o755)
        command = shutil.copy(glassheap, scratch)
        shutil.copy(library, scratch)
        kept = Path(os.environ.get("GLASSHEAP_CORPUS", scratch)).resolve()
        environment = {**os.environ, "HABITS": program("corpus_habits"), "ROOT": str(root)}

        def judge(case):
            path = kept / f"{case.name}.glassheap"
            if not path.exists():
                (scratch / case.name).mkdir()
                done = subprocess.run([command, "run", "-o", path, "--", "sh", "-ec", case.script],
                                      env=environment, cwd=scratch / case.name, capture_output=True,
                                      text=True, timeout=600)
                assert done.returncode == 0, f"{case.name}: {done.stderr}"
            return json.loads(subprocess.check_output([command, "report", path, "--json"]))["findings"]

        with ThreadPoolExecutor(20) as idle, ThreadPoolExecutor(2) as busy:
            jobs = {case: (busy if case.is_busy else idle).submit(judge, case) for case in CASES}
            return {case: job.result() for case, job in jobs.items()}


def test_the_planted_causes_are_named(findings):
    planted = [case for case in CASES if case.answer]
    missed = {case.name: [finding["title"] for finding in findings[case]] for case in planted
              if not findings[case] or case.answer not in findings[case][0]["title"]}
    print(f"named first: {len(planted) - len(missed)} of {len(planted)}", missed)
    assert len(planted) >= 20 and len(missed) <= len(planted) * 0.05, missed


def test_no_healthy_program_has_a_finding(findings):
    healthy = [case for case in CASES if not case.answer]
    alarms = {case.name: findings[case][0]["title"] for case in healthy if findings[case]}
    assert len(healthy) >= 20 and alarms == {}


def test_a_finding_has_only_the_stacks_that_grew(findings):
    [finding] = next(found for case, found in findings.items() if case.name == "beside_a_model")
    assert len(finding["sites"]) == 1 and finding["bytes"] < 60e6
