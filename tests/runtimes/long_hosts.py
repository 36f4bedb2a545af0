"""Runtimes and servers give the same output and status preloaded and under `run` as on glibc. They run as
a user who is not root."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from recorder.support import can_unshare

# In these scripts "$@" is what starts the program under test.
POSTGRES = """
PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1):$PATH
export PGHOST=$PWD PGDATABASE=postgres PGUSER=tester
initdb -N -U tester -A trust data > log
"$@" postgres -D data -k "$PWD" -h '' -F &
until pg_isready -q; do kill -0 $!; sleep 0.1; done
pgbench -q -i 2> log
pgbench -c 3 -t 100 | grep processed
psql -At -c "DO 'BEGIN PERFORM xmlparse(document ''<a/>''); END'" \\
     -c "SELECT md5(string_agg(aid::text, ',' ORDER BY md5(aid::text))) FROM pgbench_accounts"
pg_ctl -s -D data stop
wait $!
"""
NGINX = """
PATH=$PATH:/usr/sbin
seq 300000 > numbers
get() { curl -s --compressed --unix-socket nginx.socket "$@"; }
"$@" nginx -p "$PWD" -e log -c nginx.conf &
until get http://localhost/echo/up; do kill -0 $!; sleep 0.1; done
get 'http://localhost/echo/[1-300]' 'http://localhost/numbers?[1-10]' | md5sum
kill -HUP "$(cat nginx.pid)"
get http://localhost/numbers | md5sum
kill -QUIT "$(cat nginx.pid)"
wait $!
grep -c 'exited on signal' log || true
"""
CHROMIUM = f"""
"$@" chromium --headless --disable-gpu {"" if can_unshare() else "--no-sandbox"} --user-data-dir=profile \\
    --disable-background-networking --disable-component-update --no-first-run \\
    --host-resolver-rules='MAP * ~NOTFOUND' --dump-dom "file://$PWD/page.html"
"""

# Name: (script, its status, a piece of its output, the start of the main process's name).
HOSTS = {
    "php": ('"$@" php job.php', 3, "20000 ", "php"),
    "php-malloc": ('USE_ZEND_ALLOC=0 "$@" php job.php', 3, "20000 ", "php"),
    "postgres": (POSTGRES, 0, "300/300", "postgres"),
    "nginx": (NGINX, 0, "up\n", "nginx"),
    "java": ('"$@" java Job.java', 3, "\n", "java"),
    "ruby": ('"$@" ruby job.rb', 3, "\n", "ruby"),
    "go": ('GOCACHE=$CACHE go build job.go; "$@" ./job', 3, "111960000\n", "job"),
    "chromium": (CHROMIUM, 0, "data:image/png", "chromium"),
}
USER = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


@pytest.fixture(scope="module")
def tools(glassheap, library):
    """A folder with the command and the library, where that user can reach them."""
    with TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        for file in glassheap, library:
            shutil.copy(file, name)
        yield Path(name)


@functools.cache
def outcome(tools, name, *starter):
    with TemporaryDirectory(dir=tools) as folder:
        shutil.copytree(Path(__file__).with_name("hosts"), folder, dirs_exist_ok=True)
        os.chmod(folder, 0o777)
        done = subprocess.run(["timeout", "-sKILL", "300", "bash", "-ec", HOSTS[name][0], "bash", *starter],
                              cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, **USER,
                              env={"PATH": os.environ["PATH"], "HOME": folder, "CACHE": str(tools / "cache")})
    print(done.stderr)
    return done.returncode, done.stdout


def on_glibc(tools, name):
    status, output = outcome(tools, name)
    assert status == HOSTS[name][1] and HOSTS[name][2] in output
    return status, output


@pytest.mark.parametrize("options", ["", "hardening=strict"])
@pytest.mark.parametrize("name", HOSTS)
def test_preloaded(tools, name, options):
    assert on_glibc(tools, name) == outcome(tools, name, "env", f"LD_PRELOAD={tools}/libglassheap.so",
                                            f"GLASSHEAP_OPTIONS={options}")


@pytest.mark.parametrize("name", HOSTS)
def test_under_run(tools, name):
    glassheap, path = tools / "glassheap", tools / f"{name}.glassheap"
    assert on_glibc(tools, name) == outcome(tools, name, glassheap, "run", "-o", path, "--")
    report = json.loads(subprocess.check_output([glassheap, "report", path, "--json"]))
    assert report["name"].startswith(HOSTS[name][3]) and report["problem"] is None
    if name == "chromium":
        assert report["malloc_from"] == "[program]"
    else:
        assert report["malloc_from"] is None and report["heap"]["live_bytes"] > 0
