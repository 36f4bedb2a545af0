"""What `leaks` says of a core that lacks something."""

import os
import shutil


def test_leaks_says_why_names_or_books_are_missing(tools):
    program = shutil.copy(tools.program("cored"), tools.folder / "server")
    core = tools.core("kernel", "hoard", program=program, options="sample_bytes=1")
    os.unlink(program)
    assert "the file is deleted" in tools.text("leaks", core)
    os.truncate(core, 100000)
    assert "truncated" in tools.call("leaks", core, status=1).stderr
