import pytest


@pytest.fixture(params=["glibc", "default", "strict"])
def on(request):
    """The keywords that run a scenario on glibc, as a control, and in each of the library's modes."""
    modes = {"glibc": {"LD_PRELOAD": ""}, "default": {}, "strict": {"options": "hardening=strict"}}
    return modes[request.param]
