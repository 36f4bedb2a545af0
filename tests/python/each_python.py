"""What must hold on every version. test_frames.py runs it on the system's, and long_versions.py on all."""

import contextlib
import json
import math
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TARGET = HERE / "target.py"
MAX_FRAMES = 128


def ask(python, expression):
    code = f"import ctypes, sys, sysconfig; print({expression})"
    return subprocess.check_output([python, "-c", code], text=True).strip()


def setting(python, name):
    return ask(python, f"sysconfig.get_config_var('{name}')")


def need(python, module):
    if subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode != 0:
        assert setting(python, "Py_GIL_DISABLED") == "1", f"{python} lacks {module}"
        pytest.skip(f"no {module} for a free-threaded build")


def in_python(site):
    return [[frame["function"], frame["file"], frame["line"] or 0] for frame in site["frames"]
            if frame["language"] == "python"]


def functions(site):
    return [frame["function"] for frame in site["frames"]]


def site_of(report, block):
    [site] = [site for site in report["sites"] if site["live_bytes"] == block["bytes"]]
    return site


def check_stacks(report, expected):
    for label, block in expected.items():
        site = site_of(report, block)
        found = in_python(site)
        is_cut = len(block["stack"]) > MAX_FRAMES - 20
        assert found == (block["stack"][:len(found)] if is_cut else block["stack"]), label
        assert not is_cut or len(found) > MAX_FRAMES - 20, label


@pytest.fixture
def waiting(glassheap, preloaded):
    """Starts a program with only the library. Gives what it expects, and a function that runs `report`."""
    with contextlib.ExitStack() as started:
        def start(*command, options="", **environment):
            process = started.enter_context(subprocess.Popen(
                command, env=preloaded("allow_inspect=1," + options, **environment), stdin=subprocess.PIPE,
                stdout=subprocess.PIPE))
            processes.append(process)
            said = json.loads(process.stdout.readline())
            return said["expected"], lambda *flags: subprocess.check_output(
                [glassheap, "report", str(said["pid"]), *flags], text=True)
        processes = []
        yield start
    assert [process.returncode for process in processes] == [0] * len(processes)


@pytest.fixture
def case(waiting, python, program):
    def run(name, options=""):
        expected, report = waiting(python, TARGET, program("python_helper.so"), name, options=options)
        return json.loads(report("--json")), expected
    return run


def test_stacks_are_those_that_python_reports(case):
    report, expected = case("stacks")
    assert len(expected) == 20 and report["python_unread"] is None
    check_stacks(report, expected)

    def order(label, *names):
        return [name for name in functions(site_of(report, expected[label])) if name in names]
    for label, *names in [("callback", "allocate", "hold", "stacks.<locals>.<lambda>", "call_back", "stacks",
                           "<module>", "Py_RunMain"),
                          ("no tables", "allocate_without_tables", "stacks", "<module>")]:
        assert order(label, *names) == names
    assert "_PyEval_EvalFrameDefault" not in functions(site_of(report, expected["with the GIL"]))


@pytest.mark.parametrize("name", ["same_native_stack", "greenlets", "forked"])
def test_stacks_of(case, python, name):
    if name == "greenlets":
        need(python, "greenlet")
    report, expected = case(name)
    assert len(expected) > 1
    check_stacks(report, expected)


def test_interpreters_that_follow_each_other(case, python):
    if ask(python, "sys.version_info < (3, 12)") == "True":
        pytest.skip("a thread keeps the frames of its first interpreter")
    report, _ = case("interpreters")
    found = {name for site in report["sites"] for name, _, _ in in_python(site) if name.startswith("made_")}
    assert found == {f"made_{i}" for i in range(8)}


def test_every_line_of_library_code(case):
    report, expected = case("every_line", "sample_bytes=1")
    found = {tuple(in_python(site)[1]) for site in report["sites"] if functions(site)[:1] == ["allocate"]}
    assert len(found) > 500 and found == set(map(tuple, expected["lines"]))


def test_damaged_frames_do_no_harm(case):
    check_stacks(*case("damaged", "sample_bytes=1"))


@pytest.mark.parametrize("options", ["sample_bytes=1", "sample_bytes=1,hardening=strict"])
def test_start_and_end_with_threads_that_run_on(python, program, preloaded, options):
    malloc = {} if setting(python, "Py_GIL_DISABLED") == "1" else {"PYTHONMALLOC": "malloc"}
    subprocess.run([python, TARGET, program("python_helper.so"), "daemons"], env=preloaded(options, **malloc),
                   stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True, timeout=120)


def test_a_recording_has_them(glassheap, python, program, tmp_path):
    said = subprocess.check_output([glassheap, "run", "-o", tmp_path / "a.db", "--", python, TARGET,
                                    program("python_helper.so"), "stacks"], stdin=subprocess.DEVNULL)
    report = subprocess.check_output([glassheap, "report", tmp_path / "a.db", "--json", "--at", "end"])
    check_stacks(json.loads(report), json.loads(said)["expected"])


def test_libpython_that_is_loaded_late_and_again(waiting, python, program):
    library = Path(setting(python, "LIBDIR")) / f"libpython{setting(python, 'LDVERSION')}.so.1.0"
    code = (f"import runpy, sys; sys.argv = ['', {program('python_helper.so')!r}, 'same_native_stack']; "
            f"runpy.run_path({str(TARGET)!r})")
    expected, report = waiting(program("python_host"), library, "x = bytes(1 << 25)", code,
                               PYTHONHOME=ask(python, "sys.prefix"))
    check_stacks(json.loads(report("--json")), expected)


def test_the_librarys_own_texts(python, program, preloaded):
    done = subprocess.run([python, TARGET, program("python_helper.so"), "overflow"],
                          env=preloaded("sample_bytes=1"), stdin=subprocess.DEVNULL, capture_output=True,
                          text=True)
    line = TARGET.read_text().splitlines().index("    without_gil.overflow(100)") + 1
    assert f" overflow ({TARGET}:{line})\n" in done.stderr.partition("allocated at")[2]
    code = ("import ctypes\nc = ctypes.CDLL(None)\nc.malloc.restype = ctypes.c_void_p\n"
            "def keep(): ctypes.memset(c.malloc(1 << 25), 1, 1 << 25)\nkeep()\nc.glassheap_report()")
    done = subprocess.run([python, "-c", code], env=preloaded(), capture_output=True, text=True)
    assert re.search(r"#\d+ keep \(<string>:4\)\n", done.stderr)


def test_totals_by_function(waiting, python, root):
    if setting(python, "Py_GIL_DISABLED") == "1":
        pytest.skip("its objects share mappings of 1 GiB")
    expected, report = waiting(python, root / "bench/workloads/known_sizes.py")
    sites = json.loads(report("--json"))["sites"]
    totals = {name: sum(site["live_bytes"] for site in sites if name in functions(site)) for name in expected}
    assert abs(totals["blocks"] - expected["blocks"]) < 5 * math.sqrt(expected["blocks"] * 512 * 1024)
    # Arenas of up to 1 MiB lose a few per cent to their pools' headers and alignment.
    small = expected["small_objects"]
    assert small - (2 << 20) < totals["small_objects"] < 1.07 * small + (1 << 20)
    assert 0 <= totals["mappings"] - expected["mappings"] <= 2 << 20


TEMPORARIES = """
import ctypes, json, os, sys
libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
def make(size):
    return libc.malloc(size)
def temporaries(size):
    return make(size)
def turncoat(size):
    return make(size)
exec("def step():\\n    return [" + ",\\n".join(["make(3 << 20)"] * 40) + "]")
for call, count, keeps in (temporaries, 100_000, False), (turncoat, 100_000, False), (turncoat, 5_000, True):
    for _ in range(count):
        block = call(20_000)
        libc.free(None if keeps else block)
for left in reversed(range(60)):
    for block in step():
        libc.free(block if left else None)
print(json.dumps({"pid": os.getpid(), "expected": None}), flush=True)
sys.stdin.read()
"""


def test_what_a_maker_of_temporaries_keeps_at_last_is_counted(waiting, python):
    _, report = waiting(python, "-c", TEMPORARIES)
    sites = json.loads(report("--json"))["sites"]

    def total(name, key):
        return sum(site[key] for site in sites
                   if site["kind"] == "heap" and {name, "make"} <= set(functions(site)))
    # The tolerances are at least five standard errors.
    assert total("temporaries", "allocated_bytes") == pytest.approx(2e9, rel=0.09)
    assert total("temporaries", "live_bytes") < 2 << 20
    assert total("turncoat", "live_bytes") == pytest.approx(1e8, rel=0.4)
    assert total("step", "live_bytes") == pytest.approx(120 << 20, rel=0.12)


FLOOD = """
import ctypes, json, os, sys
libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
def flood():
    libc.free(libc.malloc(100_000))
def keeper():
    libc.malloc(100_000)
for _ in range(3_000):
    keeper()
    for _ in range(100):
        flood()
print(json.dumps({"pid": os.getpid(), "expected": None}), flush=True)
sys.stdin.read()
"""


def test_a_flood_of_large_temporaries_biases_no_total(waiting, python):
    _, report = waiting(python, "-c", FLOOD)
    sites = json.loads(report("--json"))["sites"]
    flood, keeper = ([site for site in sites if name in functions(site)] for name in ("flood", "keeper"))
    # The tolerances are at least five standard errors.
    assert sum(site["allocated_bytes"] for site in flood) == pytest.approx(3e10, rel=0.05)
    assert sum(site["live_bytes"] for site in keeper) == pytest.approx(3e8, rel=0.42)


def test_the_line_that_leaks_is_named(glassheap, python, tmp_path):
    need(python, "numpy, lxml")
    service = HERE / "service.py"
    leaks = {"numpy": "features", "objects": "profile", "lxml": "parse"}
    runs = [subprocess.Popen([glassheap, "run", "-o", tmp_path / leak, "--", python, service, leak, "12"],
                             stderr=subprocess.DEVNULL) for leak in leaks]
    assert [run.wait() for run in runs] == [0, 0, 0]
    for leak, function in leaks.items():
        line = service.read_text().partition(f"  # {leak}\n")[0].count("\n") + 1
        report = json.loads(subprocess.check_output([glassheap, "report", tmp_path / leak, "--json"]))
        titles = [finding["title"] for finding in report["findings"]]
        assert titles and f"{function} (service.py:{line})" in titles[0], titles


def test_offsets_are_those_of_its_headers(python, root, tmp_path):
    headers = ask(python, "sysconfig.get_path('include')")
    sources = [root / f"src/{name}.c"
               for name in ("profile/python_layout", "profile/readable", "base/known_pages", "base/sys")]
    plugin = str(tmp_path / "layout.so")
    subprocess.run(["gcc", "-shared", "-fPIC", "-w", "-D_GNU_SOURCE", f"-I{root}/src", f"-I{headers}",
                    f"-I{headers}/internal", f"-I{headers}/internal/mimalloc", "-o", plugin, *sources,
                    "-xc", HERE / "layout.c.in"], check=True)
    assert ask(python, f"ctypes.PyDLL({plugin!r}).count_wrong_offsets()") == "0"
