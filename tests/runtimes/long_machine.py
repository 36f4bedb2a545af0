"""The recipes of the README and of the fleet guide, where servers run them: on Debian's Linux 6.1 with Yama
and cgroup v2, as a user who is not root. The commands come from those pages."""

import json
import re
import shutil
import subprocess
from base64 import b64decode

import pytest
from machine import Machine, Unavailable

MIB = 1 << 20
SET_UP = """
echo 1 > /proc/sys/kernel/yama/ptrace_scope
ip link set lo up
mkdir -p /etc /home/app /usr/bin
echo 'app:x:1000:1000::/home/app:/bin/sh' > /etc/passwd
ln -s /build /home/app/build
ln -s /build/glassheap /bin/glassheap
chown app /home/app
chmod 1777 /tmp
cd /sys/fs/cgroup
echo +memory > cgroup.subtree_control
mkdir -p user system.slice/app.service limited killed_whole
echo 120M | tee limited/memory.max killed_whole/memory.max > /dev/null
echo 1 > killed_whole/memory.oom.group
step() {
    echo "@@$1"
    sh -c "echo 0 > $2/cgroup.procs && exec su - app -c 'exec timeout 300 sh -e /steps/$1'" ||
        echo "ended with $?"
    echo 1 > $2/cgroup.kill
    until grep -q 'populated 0' $2/cgroup.events; do sleep 0.1; done
}
"""
# The worker makes its own blocks after the fork.
SERVER = r"""$worker = !fork; @rows = map { "x" x 1000 } 1..($worker ? 20000 : 10000);
open(F, ">", $worker ? "worker.pid" : "server.pid"); print F "$$\n"; close F; sleep 600"""
START = f"""rm -f *.pid
cat > server.pl <<'END'
{SERVER}
END
%s perl server.pl &
until [ -s server.pid -a -s worker.pid ]; do sleep 0.1; done
"""
PRELOAD = "LD_PRELOAD=libglassheap.so"
INSPECTABLE = f"GLASSHEAP_OPTIONS=allow_inspect=1 {PRELOAD}"
SCRAPE = "curl -s --retry 8 --retry-connrefused http://127.0.0.1:9917/metrics"
HOG = """perl -e 'while (1) { push @rows, "x" x 100000; select undef, undef, undef, 0.005 }'"""


def recipe(page, words):
    """The lines of the block of shell that has these words."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    [block] = [block for block in blocks if words in block]
    return block.splitlines()


def steps_of(root):
    """Name: (cgroup, script)."""
    readme = [line for line in recipe(root / "README.md", "job.glassheap") if not line.startswith("make")]
    guide = root / "docs/fleets.md"
    start, serve, scrape, pprof = recipe(guide, "glassheap serve $!")
    by_cgroup, by_pidfile = recipe(guide, "--pidfile")
    entry_point = "\n".join(recipe(guide, 'exec "$@"'))
    return {
        "whoami": ("user", "id -u; uname -r"),
        "readme": ("user", "\n".join([*readme, "grep -c '</html>' job.html"])),
        "readme_json": ("user", "glassheap report job.glassheap --json"),
        "forbidden": ("user", START % PRELOAD + "glassheap report $(cat worker.pid) 2>&1"),
        "server": ("user", START % INSPECTABLE + "glassheap report $(cat server.pid) --json"),
        "worker": ("user", START % INSPECTABLE + "glassheap report $(cat worker.pid) --json"),
        "record": ("user", START % INSPECTABLE + "glassheap record $(cat server.pid) -o live --duration 2s\n"
                   "glassheap report live --pid $(cat worker.pid) --json"),
        "serve": ("user", f"{start.replace('sleep 60', 'open(F, q(>filled)); sleep 600')}\n{serve}\n"
                  f"until [ -e filled ]; do sleep 0.1; done\n{scrape}\n"
                  f"echo profile; curl -s {pprof.split()[-1]} | base64"),
        "by_cgroup": ("system.slice/app.service", START % INSPECTABLE
                      + f"{by_cgroup.replace('postgresql', 'app')} &\n{SCRAPE}"),
        "by_pidfile": ("user", START % INSPECTABLE
                       + f"{by_pidfile.replace('/run/nginx.pid', 'server.pid')} &\n{SCRAPE}"),
        "entry_point": ("user", f"cat > entry <<'END'\n{entry_point}\nEND\n" + START % "sh entry" + SCRAPE),
        "kill": ("limited", f"glassheap run -o killed -- {HOG} 2>&1"),
        "kill_json": ("user", "glassheap report killed --json"),
        "kill_whole": ("killed_whole", f"glassheap run -o unfinished -- {HOG}"),
        "kill_whole_json": ("user", "glassheap report unfinished --json"),
    }


@pytest.fixture(scope="module")
def said(root, build, glassheap, library, tmp_path_factory):
    """The output of each step, from one boot."""
    folder, steps = tmp_path_factory.mktemp("steps"), steps_of(root)
    files = {"/build/glassheap": glassheap, "/build/libglassheap.so": library,
             "/usr/lib/libglassheap.so": library, "/bin/perl": shutil.which("perl"),
             "/bin/curl": shutil.which("curl")}
    for name, (_, script) in steps.items():
        files[f"/steps/{name}"] = folder / name
        (folder / name).write_text(script + "\n")
    script = SET_UP + "".join(f"step {name} {group}\n" for name, (group, _) in steps.items())
    try:
        done = Machine(build / "machine", "6.1").run(script, files, timeout=1200)
    except Unavailable as reason:
        pytest.skip(str(reason))
    print(done.stderr)
    assert done.returncode == 0
    return dict(section.split("\n", 1) for section in done.stdout.split("@@")[1:])


def series(metrics, name):
    return [float(line.split()[-1]) for line in metrics.splitlines() if re.match(name, line)]


def test_the_user_and_the_kernel(said):
    assert said["whoami"].startswith("1000\n6.1.")


def test_the_readme(said):
    assert "live heap" in said["readme"] and said["readme"].endswith("\n1\n")
    report = json.loads(said["readme_json"])
    assert report["heap"]["live_bytes"] > 100e6 and report["sites"][0]["frames"]


def test_yama_forbids_reading_without_the_option(said):
    assert "no permission" in said["forbidden"] and "allow_inspect=1" in said["forbidden"]


@pytest.mark.parametrize("step, least_bytes", [("server", 10e6), ("worker", 20e6), ("record", 20e6)])
def test_allow_inspect_opens_a_process_and_its_forked_child(said, step, least_bytes):
    report = json.loads(said[step])
    assert report["problem"] is None and least_bytes < report["heap"]["live_bytes"] < 1.4 * least_bytes


def test_serve(said, tmp_path):
    metrics, profile = said["serve"].split("profile\n")
    assert series(metrics, r'glassheap_rss_part_bytes.*part="heap_live"')[0] > 100e6
    (tmp_path / "heap").write_bytes(b64decode(profile))
    assert "Perl_" in subprocess.check_output(["go", "tool", "pprof", "-top", tmp_path / "heap"], text=True)


@pytest.mark.parametrize("step", ["by_cgroup", "by_pidfile", "entry_point"])
def test_serve_reads_the_whole_service(said, step):
    assert series(said[step], r'glassheap_serve_processes\{state="unreadable"') == [0]
    assert sum(series(said[step], "glassheap_service_site_live_bytes")) > 20e6


def test_a_recording_outlives_a_real_kill(said):
    assert said["kill"].endswith("ended with 137\n") and "lack of memory" in said["kill"]
    report = json.loads(said["kill_json"])
    assert report["findings"][0]["kind"] == "out_of_memory" and report["processes"][0]["oom_killed"]
    assert report["cgroup"]["limit_bytes"] == 120 * MIB


def test_a_recording_says_that_it_was_killed_with_its_group(said):
    assert said["kill_whole"] == "ended with 137\n"
    report = json.loads(said["kill_whole_json"])
    assert not report["finished"] and re.search("unfinished.* limit of 120 MiB", " ".join(report["notes"]))
