import json
import subprocess

import pytest


@pytest.fixture(params=["without", "default", "strict"])
def on(request):
    """The keywords that run a scenario without the library, as a control, and in each of its modes."""
    modes = {"without": {"LD_PRELOAD": ""}, "default": {}, "strict": {"options": "hardening=strict"}}
    return modes[request.param]


@pytest.fixture
def recorded(glassheap, tmp_path):
    """Runs a command under `run`. Gives its summary and text report, each on one line, and its JSON."""
    def output_of(*words):
        done = subprocess.run([glassheap, *map(str, words)], capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done

    def record(*command):
        path = tmp_path / "out.glassheap"
        summary = output_of("run", "-o", path, "--", *command).stderr
        text, document = output_of("report", path).stdout, output_of("report", path, "--json").stdout
        return " ".join(summary.split()), " ".join(text.split()), json.loads(document)
    return record
