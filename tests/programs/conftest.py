import pytest


@pytest.fixture(scope="session")
def for_stress_ng(preloaded, program, library):
    """The environment that runs stress-ng on the library; stress_ng_shim.c says why it needs its own."""
    return lambda options: preloaded(options, LD_PRELOAD=f"{program('stress_ng_shim.so')} {library}")
