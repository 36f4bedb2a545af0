"""Python's frames, on the system's own Python: a static, stripped program."""

import pytest
from each_python import *  # noqa: F401,F403


@pytest.fixture
def python():
    return "/usr/bin/python3"
