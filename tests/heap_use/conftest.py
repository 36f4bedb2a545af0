from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def read_figures():
    """Turns what a scenario printed into an object with an attribute for each figure."""
    return lambda output: SimpleNamespace(**{
        name: int(value) for name, value in map(str.split, output.splitlines())})


@pytest.fixture(scope="session")
def figures(passes, read_figures):
    """Runs a scenario of this folder, which must pass, and gives the figures that it printed."""
    return lambda *arguments, **keywords: read_figures(passes("heap_use", *arguments, **keywords))


@pytest.fixture(scope="session")
def on_glibc(figures):
    return lambda *arguments, **keywords: figures(*arguments, LD_PRELOAD="", **keywords)


@pytest.fixture(scope="module")
def sleepers(request, figures):
    """Starts, all at once, the scenarios of the module's selected tests that use `slept`."""
    items = [item for item in request.session.items
             if item.module is request.module and "slept" in item.fixturenames]
    with ThreadPoolExecutor(len(items)) as pool:
        runs = {item.nodeid: item.callspec.params["slept"] for item in items}
        yield {test: pool.submit(figures, name, size, **keywords)
               for test, (name, size, keywords) in runs.items()}


@pytest.fixture
def slept(request, sleepers):
    """The figures of a scenario that mostly sleeps. Its indirect parameter is (name, size, keywords)."""
    return sleepers[request.node.nodeid].result()
