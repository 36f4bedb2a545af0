import pytest

from recorder.support import open_lab


@pytest.fixture
def lab(glassheap, program, tmp_path):
    yield from open_lab(glassheap, program, tmp_path)
