"""The library's options, as a user sets them."""

import os
import re
import shutil
import subprocess

import pytest


class Loaded:
    def __init__(self, result):
        assert result.returncode == 0
        self.warnings = [line for line in result.stderr.splitlines() if line.startswith("glassheap: ")]
        self.values = dict(re.findall(r"^  (\w+)=(.*)$", result.stderr, re.M))


@pytest.fixture
def load(program, tmp_path):
    def run(options="", *messages, **variables):
        environment = {"GLASSHEAP_OPTIONS": "help=1:" + options, **variables}
        return Loaded(subprocess.run([program("options_host"), *messages], env=environment, cwd=tmp_path,
                                     capture_output=True, text=True, timeout=60))
    return run


def test_silent_without_options(program):
    result = subprocess.run([program("options_host")], env={}, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


@pytest.mark.parametrize("options", [
    "sample_bytes=1610612736:cold=1:hardening=strict",
    "sample_bytes=1.5G,cold=true,hardening=strict,",
    "sample_bytes=1.5 GiB cold hardening=strict",
    "  sample_bytes = 1.5 GiB , cold =TRUE\thardening= Strict ",
    "sample_bytes='1.5 GiB'\r\ncold=\"yes\"\r\nhardening=strict\r\n",
    "Sample-Bytes=1536m::cold=0 cold=on log_path= hardening=strict",
])
def test_ways_to_type_the_same(load, options):
    loaded = load(options)
    assert loaded.warnings == []
    expected = {"sample_bytes": "1610612736", "cold": "1", "hardening": "strict",
                "dealloc_type_mismatch": "1", "guard_bytes": "524288", "GWP_ASAN_Enabled": "1"}
    assert loaded.values == {**load().values, **expected}


@pytest.mark.parametrize("setting, cause", [
    ("sample_bytes=1,5M", "comma"),
    ("sample_bytes=2 gigs", "unit is unknown"),
    ("sample_bytes=1 000", "one number"),
    ("sample_bytes=-1", "must be from 0 to"),
    ("sample_bytes=", "empty"),
    ("sample_bytes", "needs a value"),
    ("sample_bytes 4 k", "equals sign"),
    ("report_at_exit false", "equals sign"),
    ("sampel_bytes=4 k", "did you mean sample_bytes?"),
    ("sample=1", "did you mean sample_"),
    ("frobnicate=1", "help=1 lists"),
    ("hardening=max", "default or strict"),
    ("zero_contents=2", "1 or 0"),
    ("cache_line_size=96", "power of two"),
    ("sample_freq=0", "must be from 1 to"),
    ("log_path=my log.txt", "needs quotes"),
    ("log_path='x", "closing quote"),
    ("GWP_ASAN_Recoverable=1", "no effect here"),
    ("allocation_ring_buffer_size=0", "no effect here"),
])
def test_a_bad_setting_gets_one_warning_and_changes_nothing(load, setting, cause):
    loaded = load(f"{setting}:cold=1", SCUDO_OPTIONS=setting)
    [warning] = loaded.warnings
    assert f"'{setting}'" in warning and cause in warning
    assert loaded.values == {**load().values, "cold": "1"}


def test_warnings_are_bounded_and_harmless(load):
    assert "\\x1b[2J" in load("\x1b[2J=1").warnings[0]
    [warning] = load("log_path=/" + "x" * 5000).warnings
    assert "longer than 511" in warning and len(warning) < 300
    assert len(load(":".join(f"bad{i}=1" for i in range(1000))).warnings) == 17


def test_later_sources_win(load):
    values = load("sample_freq=1s", HOST_DEFAULTS="zero_contents=1:quarantine_size_kb=1:may_return_null=0",
                  SCUDO_OPTIONS="QuarantineSizeKb=2M:release_to_os_interval_ms=-1",
                  ESAN_OPTIONS="sample_freq=5:snapshot_step=3").values
    expected = {"zero_contents": "1", "may_return_null": "0", "quarantine_size_kb": "2048",
                "release_to_os_interval_ms": "-1", "sample_freq": "1000", "snapshot_step": "3"}
    assert values == {**load().values, **expected}


def test_the_log_stays_where_it_was_named_and_gets_earlier_warnings(load, tmp_path):
    (tmp_path / "a: b.log").write_text("kept\n")
    assert load("bogus=1 log_path='a: b.log'", "after chdir").warnings == []
    kept, warning, message = (tmp_path / "a: b.log").read_text().splitlines()
    assert (kept, message) == ("kept", "glassheap: after chdir") and "bogus" in warning


def test_a_log_for_each_process(program, tmp_path):
    host = subprocess.Popen([program("options_host"), "hello"], cwd=tmp_path,
                            env={"GLASSHEAP_OPTIONS": "log_path=log.%p"})
    assert host.wait() == 0
    assert (tmp_path / f"log.{host.pid}").read_text() == "glassheap: hello\n"


@pytest.mark.parametrize("path", ["missing/log", "fifo"])
def test_a_log_that_cannot_be_opened_loses_nothing(load, tmp_path, path):
    os.mkfifo(tmp_path / "fifo")
    cause, *messages = load(f"log_path={path}", "one", "two").warnings
    assert f"cannot write to log_path {tmp_path / path}" in cause
    assert messages == ["glassheap: one", "glassheap: two"]


def test_a_warning_into_a_closed_pipe_does_not_kill_the_host(program):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        subprocess.run([program("options_host")], env={"GLASSHEAP_OPTIONS": "bad=1"}, stderr=pipe, check=True)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a program to another group")
def test_a_set_group_id_program_ignores_the_environment(program, tmp_path):
    if os.statvfs(tmp_path).f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in open("/proc/self/status").read():
        pytest.skip("set-group-id has no effect here")
    host = shutil.copy(program("options_host"), tmp_path)
    os.chown(host, 0, 65534)
    os.chmod(host, 0o2755)
    result = subprocess.run([host, "hello"], env={"GLASSHEAP_OPTIONS": f"help=1:log_path={tmp_path}/log"},
                            capture_output=True, text=True)
    assert result.stderr == "glassheap: hello\n"


def test_the_manual_has_each_option_with_its_default(load, root):
    rows = re.findall(r"^\| `(\w+)` \| (?:`(\w+)`|none) \|", (root / "docs/options.md").read_text(), re.M)
    assert rows == list({**load().values, "help": "0"}.items())
