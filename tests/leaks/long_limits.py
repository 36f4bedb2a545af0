"""Scans on Debian's Linux 6.1, under Yama and in cgroups with limits, as a user who is not root."""

import json

import pytest
from machine import Machine, Unavailable

SCRIPT = r"""
echo 1 > /proc/sys/kernel/yama/ptrace_scope
mkdir -p /etc /home/app
echo 'app:x:1000:1000::/home/app:/bin/sh' > /etc/passwd
chown app /home/app
chmod 1777 /tmp
cd /sys/fs/cgroup
echo +memory > cgroup.subtree_control
mkdir roomy tight
echo 200M > roomy/memory.max
echo 60M > tight/memory.max
as_app() { sh -c 'echo 0 > $0/cgroup.procs && exec su - app -c "$1"' "$@"; }
# step NAME SCENARIO MIB GROUP-OF-THE-PROGRAM GROUP-OF-THE-SCAN
step() {
    echo "@@$1"
    rm -f /tmp/over /tmp/pid /tmp/ready
    (until [ -e /tmp/over ]; do sleep 0.1; done) | as_app $4 \
        "echo \$\$ > /tmp/pid; GLASSHEAP_OPTIONS=allow_inspect=1 LD_PRELOAD=/build/libglassheap.so \
         exec /build/hosts $2 $3 > /tmp/ready" &
    until [ -s /tmp/ready ]; do sleep 0.1; done
    as_app $5 "/build/glassheap leaks $(cat /tmp/pid) --json 2>&1" || true
    touch /tmp/over
    wait $! && echo "@went on"
}
step copied blocked 40 roomy .
step odd_roots odd_roots 40 roomy .
step no_room blocked 40 tight .
step refused blocked 52 tight tight
echo "@@recorded"
as_app roomy "/build/glassheap run --leaks -o kept -- /build/service > /dev/null 2>&1
              /build/glassheap report kept --json"
for generation in child grandchild; do
    echo "@@$generation"
    [ $generation = child ] && through= || through='time'
    as_app roomy "/build/glassheap run --fail-over 0 -o $generation -- $through /build/hosts marked 40 >&2 &&
                  /build/glassheap report $generation --at blocked --json" && echo "@went on"
done
"""


@pytest.fixture(scope="module")
def said(build, glassheap, library, program):
    files = {"/build/glassheap": glassheap, "/build/libglassheap.so": library,
             "/build/hosts": program("leaks_hosts"), "/build/service": program("leaks_service")}
    try:
        done = Machine(build / "machine", "6.1").run(SCRIPT, files, timeout=600)
    except Unavailable as reason:
        pytest.skip(str(reason))
    print(done.stderr)
    return dict(section.split("\n", 1) for section in done.stdout.split("@@")[1:])


def leaks_in(text):
    assert text.endswith("@went on\n")
    return json.loads(text.removesuffix("@went on\n"))["leaks"]


@pytest.mark.parametrize("step", ["copied", "odd_roots"])
def test_a_process_with_room_is_copied(said, step):
    assert [leaks_in(said[step])[key] for key in ("lost_bytes", "why_paused")] == [0, None]


def test_a_process_near_its_limit_is_held_stopped(said):
    assert "its cgroup has" in leaks_in(said["no_room"])["why_paused"]


def test_a_scan_that_would_fill_the_same_cgroup_is_refused(said):
    assert "outside that cgroup" in said["refused"] and said["refused"].endswith("@went on\n")


def test_run_scans_its_own_child(said):
    assert json.loads(said["recorded"])["leaks"]["lost_blocks"] == 2 * 2000 + 4 * 10


@pytest.mark.parametrize("step", ["child", "grandchild"])
def test_run_copies_a_descendant_whose_calls_go_on(said, step):
    """Yama lets only a thread of the command trace, and the command's own waits then see the stops."""
    assert [leaks_in(said[step])[key] for key in ("lost_bytes", "why_paused")] == [0, None]
