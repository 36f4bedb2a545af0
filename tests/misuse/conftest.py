import re
import signal

import pytest


@pytest.fixture(scope="session")
def stopped(scenario):
    """Runs a misuse, which must abort with a report that opens as given and names the announced address. With
    `may_fault`, a fault at the access itself will do. Gives the report's first line."""
    def run(name, size, opening, may_fault=False, **keywords):
        done = scenario("misuse", name, size, **keywords)
        address, *rest = done.stdout.split()
        if may_fault and done.returncode == -signal.SIGSEGV:
            assert rest == []
            return ""
        assert done.returncode == -signal.SIGABRT, done.stderr
        first_line = done.stderr.splitlines()[0]
        assert first_line.startswith(f"glassheap: {opening}")
        assert re.search(rf"\b{address}\b", first_line)
        return first_line
    return run
