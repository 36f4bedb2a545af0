import pytest

from reports.conftest import Cli


@pytest.fixture
def cli(glassheap, preloaded, tmp_path):
    return Cli(glassheap, preloaded, tmp_path)
