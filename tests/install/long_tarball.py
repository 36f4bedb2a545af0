"""The tarball's command, in a virtual machine that has glibc 2.28 and no other library."""

import json
from pathlib import Path

import pytest
from installed import run
from machine import Machine, Unavailable
from old_glibc import fetch_old_glibc

SITES = Path(__file__).resolve().parents[1] / "profile/sites.c"
SCRIPT = """
cd /tmp
tar -xzf /glassheap.tar.gz
tar -xf /system.tar -C /
export PATH=$(echo /tmp/glassheap-*/bin):$PATH
ip link set lo up
glassheap run -o run.ghr -- /sites </dev/null >/dev/null 2>&1
glassheap report run.ghr --json >run.json
glassheap report run.ghr --html run.html 2>/dev/null

mkfifo input output
LD_PRELOAD=$(echo /tmp/glassheap-*/lib/libglassheap.so) /sites <input >output &
pid=$!
exec 3>input
read line <output
grep -q libc-2.28 /proc/$pid/maps
glassheap report $pid --json >live.json
glassheap serve $pid --listen 127.0.0.1:9917 2>/dev/null &
for try in $(seq 120); do wget -q -O metrics http://127.0.0.1:9917/metrics 2>/dev/null && break; sleep 1; done
grep -q keep_large metrics
echo "[$(cat run.json), $(cat live.json)]"
"""


def test_the_command_needs_nothing_of_the_system(build, tmp_path):
    _, sysroot = fetch_old_glibc(build / "glibc-2.28")
    run("cpack", "--config", build / "CPackConfig.cmake", "-G", "TGZ", "-B", tmp_path, cwd=tmp_path)
    [tarball] = tmp_path.glob("glassheap-*.tar.gz")
    run("gcc", "-O2", "-g", "-fno-builtin", f"-I{SITES.parents[1]}", "-c", SITES, cwd=tmp_path)
    run("gcc", f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64", "sites.o",
        "-lpthread", "-ldl", "-o", "sites", cwd=tmp_path)
    # In an archive, or the machine would bring the host's libraries along.
    glibc = [path.relative_to(sysroot) for pattern in ("ld-*", "libc[-.]*", "libdl[-.]*", "libpthread[-.]*")
             for path in (sysroot / "lib64").glob(pattern) if ".so" in path.name]
    run("tar", "-cf", "system.tar", "sites", "-C", sysroot, *glibc, cwd=tmp_path)
    try:
        done = Machine(build / "machine").run(
            SCRIPT, {"/glassheap.tar.gz": tarball, "/system.tar": tmp_path / "system.tar"})
    except Unavailable as reason:
        pytest.skip(str(reason))
    assert done.returncode == 0, done.stderr
    recorded, live = json.loads(done.stdout)
    for report in (recorded, live):
        stacks = [[frame["function"] for frame in site["frames"][:2]] for site in report["sites"]]
        assert ["keep_large", "main"] in stacks
