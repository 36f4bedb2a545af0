"""What must work with any installed tree, however it got there."""

import os
import shlex
import subprocess
from pathlib import Path

CONSUMER = Path(__file__).resolve().parent / "consumer"


def run(*command, cwd=None, **variables):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, cwd=cwd,
                            env={**os.environ, **variables})
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def runs_on_glassheap(program, **variables):
    return "resident" in run(program, GLASSHEAP_OPTIONS="report_at_exit=1", **variables).stderr


def check_run_and_page(prefix, folder):
    glassheap = prefix / "bin/glassheap"
    maps = run(glassheap, "run", "-o", "cat.ghr", "--", "cat", "/proc/self/maps", cwd=folder)
    assert f"{prefix}/lib/libglassheap.so" in maps.stdout
    assert "live heap" in maps.stderr
    run(glassheap, "report", "cat.ghr", "--html", "cat.html", cwd=folder)
    page = (folder / "cat.html").read_text()
    assert "uplot" in page and "cat /proc/self/maps" in page


def check_cc(prefix, folder, compiler, checkout):
    for modes in [], ["--misses"], ["--fields", "--misses"]:
        run(prefix / "bin/glassheap", "cc", *modes, compiler, "-O2", CONSUMER / "asks.c", "-o", "asks",
            cwd=folder)
        result = run(folder / "asks")
        assert result.stdout == "found 4\n"
        assert "the total working set size" in result.stderr and "could not be run" not in result.stderr
    assert str(checkout) not in run("readelf", "--dynamic", folder / "asks").stdout


def check_cmake(prefix, folder):
    run("cmake", "-S", CONSUMER, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    for target in ("glassheap", "static"):
        assert run(folder / f"asks_{target}").stdout == "found 4\n"
        assert runs_on_glassheap(folder / f"silent_{target}")
    assert run(folder / "asks_headers").stdout == "found 0\n"
    assert "libglassheap" not in run("readelf", "--dynamic", folder / "asks_static").stdout


def check_pkg_config(prefix, folder, **variables):
    for package in ("glassheap", "glassheap-static"):
        flags = run("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
        for name in ("asks", "silent"):
            run("cc", "-Wl,--as-needed", CONSUMER / f"{name}.c", *shlex.split(flags.stdout),
                "-o", folder / name)
        assert run(folder / "asks", **variables).stdout == "found 4\n"
        assert runs_on_glassheap(folder / "silent", **variables)
