"""On Linux 6.1 a cgroup is charged for the whole of a huge page of which a part was released, until memory
runs short. Dashboards and limits go by that charge, so it must fall with RSS."""

import pytest
from machine import Machine, Unavailable

MIB = 1 << 20
SCRIPT = """
cd /sys/fs/cgroup
echo +memory > cgroup.subtree_control
mkdir test
echo $$ > test/cgroup.procs
grep -qF '[{huge_pages}]' /sys/kernel/mm/transparent_hugepage/enabled
CHARGE=$PWD/test/memory.current {settings} /heap_use charge_of_a_thinned_heap 1000
"""


@pytest.fixture
def thinned(build, program, library, read_figures):
    def run(huge_pages, settings):
        machine = Machine(build / "machine", "6.1", kernel_options=f"transparent_hugepage={huge_pages}")
        try:
            done = machine.run(SCRIPT.format(huge_pages=huge_pages, settings=settings),
                               {"/heap_use": program("heap_use"), "/libglassheap.so": library})
        except Unavailable as reason:
            pytest.skip(str(reason))
        assert (done.returncode, done.stderr) == (0, "")
        heap = read_figures(done.stdout)
        assert heap.full_charge >= 290 * MIB
        return heap
    return run


def test_the_charge_falls_on_glibc(thinned):
    assert thinned("madvise", "TRIM=1").charge <= 48 * MIB


@pytest.mark.parametrize("huge_pages", ["madvise", "always"])
@pytest.mark.parametrize("then", ["TRIM=1", "TRIM="], ids=["trim", "light_use"])
def test_the_charge_falls_with_rss(thinned, huge_pages, then):
    heap = thinned(huge_pages, f"LD_PRELOAD=/libglassheap.so {then}")
    assert heap.resident <= 48 * MIB
    assert heap.charge <= heap.resident + 16 * MIB
