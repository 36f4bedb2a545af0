"""The format's promises, its manual, and files that are not sound recordings."""

import contextlib
import random
import re
import sqlite3
from pathlib import Path

import pytest

from recorder.support import MIB, holds

FORMAT_1 = Path(__file__).with_name("format_1.sql")
FORMATS = sorted(Path(__file__).parent.glob("format_*.sql"))


def execute(path, script):
    with contextlib.closing(sqlite3.connect(path)) as file:
        file.executescript(script)


@pytest.fixture
def old(lab):
    """A recording from the first release. Every later one must open it, so the fixture never changes."""
    execute(lab.path, FORMAT_1.read_text())
    return lab


def refusal(lab):
    before = lab.path.read_bytes()
    result = lab.call([lab.glassheap, "report", lab.path])
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert str(lab.path) in result.stderr and lab.path.read_bytes() == before
    return result.stderr


def test_format_1_opens(old):
    report = old.report("--at", "full")
    assert holds(report["heap"]["live_bytes"], 8)
    site = report["sites"][0]
    assert (site["frames"][0]["function"], site["live_bytes"]) == ("hold_blocks", 8 * MIB)
    assert old.report("--at", "end")["heap"]["live_bytes"] < MIB


def test_format_1_has_a_sum_for_a_lone_process_and_invents_nothing_else(old):
    before = old.path.read_bytes()
    report = old.report("--at", "full")
    assert report["service"]["pss_bytes"] == report["pss_bytes"] and report["finished"]
    assert report["private_bytes"] is None and report["cgroup"]["tmpfs_bytes"] is None
    assert report["sites"][0]["inherited_bytes"] is None
    assert old.call([old.glassheap, "diff", old.path, old.path, "--fail-over", "0"]).returncode == 0
    assert old.path.read_bytes() == before
    execute(old.path, "INSERT INTO processes SELECT 2, 9, pid, 0, name, command, first_ms, last_ms, "
                      "5, 5, ending, exit_status, signal, 0, problem FROM processes")
    assert old.report()["service"]["pss_bytes"] is None
    assert old.call([old.glassheap, "diff", old.path, old.path, "--fail-over", "0"]).returncode == 0


@pytest.mark.parametrize("name", ["format_2.sql", "format_3.sql"])
def test_later_formats_open(lab, name):
    execute(lab.path, FORMAT_1.with_name(name).read_text())
    report = lab.report("--at", "full")
    assert report["service"]["processes"] == 2 and 8 * MIB < report["service"]["pss_bytes"] < 16 * MIB
    assert report["sites"][0]["inherited_bytes"] == 8 * MIB
    assert (report["leaks"], report["crash"], report["sites"][0]["lost_bytes"]) == (None, None, None)


def test_format_4_opens_with_its_scan_and_its_crash(lab):
    execute(lab.path, FORMAT_1.with_name("format_4.sql").read_text())
    child = lab.report()
    assert (child["crash"]["kind"], child["crash"]["access"][0]["function"]) == ("double_free", "free_twice")
    parent = lab.report("--pid", str(child["processes"][0]["pid"]))
    assert (parent["leaks"]["lost_bytes"], parent["holders"][0]["name"]) == (200000, "kept_list")


def test_the_tables_change_only_with_the_format(lab):
    def describe():
        return lab.column("PRAGMA user_version"), sorted(lab.column("SELECT sql FROM sqlite_master"))
    execute(lab.path, FORMATS[-1].read_text())
    fixture = describe()
    lab.run("", "--force")
    assert describe() == fixture


def test_the_manual_names_every_table_and_column(lab, root):
    lab.run("")
    words = set(re.findall(r"`(\w+)`", (root / "docs" / "recordings.md").read_text()))
    tables = lab.column("SELECT name FROM sqlite_master WHERE type = 'table'")
    columns = lab.column("SELECT each.name FROM sqlite_master, pragma_table_info(tbl_name) AS each")
    assert set(tables + columns) - words == set()


def test_the_manuals_queries_give_rows(old, root):
    queries = re.findall(r"```sql\n(.*?)```", (root / "docs" / "recordings.md").read_text(), re.DOTALL)
    assert queries and all(old.rows(query) for query in queries)


@pytest.mark.parametrize("kept_bytes", [50, 100, 4096, 20000, -1])
def test_a_truncated_file(old, kept_bytes):
    old.path.write_bytes(old.path.read_bytes()[:kept_bytes])
    assert "truncated" in refusal(old)


@pytest.mark.parametrize("content, message", [(b"", "empty"), (b"hello\n", "not a glassheap recording"),
                                              (bytes(range(256)) * 99, "not a glassheap recording")],
                         ids=["empty", "text", "binary"])
def test_a_foreign_file(lab, content, message):
    lab.path.write_bytes(content)
    assert message in refusal(lab)


def test_a_foreign_database(lab):
    execute(lab.path, "PRAGMA journal_mode = WAL; CREATE TABLE processes (id)")
    assert "not a glassheap recording" in refusal(lab)
    assert list(lab.folder.iterdir()) == [lab.path]


def test_a_newer_format(old):
    execute(old.path, "PRAGMA user_version = 1000")
    assert "newer" in refusal(old)


@pytest.mark.parametrize("damage", [
    "DROP TABLE snapshots",
    "DELETE FROM recording",
    "PRAGMA user_version = 0",
    "UPDATE snapshots SET kind = 'other'",
    "UPDATE snapshots SET site_count = 1e15",
    "UPDATE snapshots SET site_count = 4194304",
    "UPDATE site_totals SET site_id = site_id + 1000000",
    "UPDATE sites SET frame_ids = '[99999]'",
    "UPDATE sites SET frame_ids = 'words'",
    "UPDATE processes SET command = NULL",
    "DROP TABLE recording; CREATE VIEW recording AS WITH RECURSIVE r(n) AS "
    "(SELECT 1 UNION ALL SELECT n FROM r) SELECT * FROM r",
])
def test_damaged_tables(old, damage):
    execute(old.path, damage)
    assert "damaged" in refusal(old)


def test_random_damage_never_crashes_the_reader(old):
    whole = old.path.read_bytes()
    used = [at for at, byte in enumerate(whole) if byte]
    chance = random.Random(1)
    for attempt in range(40):
        damaged = bytearray(whole)
        for at in chance.sample(used, 6):
            damaged[at] = chance.randrange(256)
        old.path.write_bytes(damaged)
        result = old.call([old.glassheap, "report", old.path, *["--json"] * (attempt % 2)], errors="replace")
        assert result.returncode == 0 or (result.returncode == 1 and result.stderr.startswith("glassheap: "))
