"""The file that `report --html` writes, read without a browser. web/test looks at it in one."""

import base64
import json
import os
import re
import shutil
import subprocess
import zlib

import pytest


def run(*command, **options):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)


def data_of(page):
    kind, text = re.search(r'<script id="data" type="application/(\w+)">(.*?)</script>', page, re.S).groups()
    return json.loads(text if kind == "json" else zlib.decompress(base64.b64decode(text, validate=True)))


def stack_of(stacks, node):
    frames = []
    while node != 0:
        frame = stacks["node_frames"][node]
        frames.append((stacks["texts"][stacks["frame_names"][frame]], stacks["frame_lines"][frame]))
        node -= stacks["node_gaps"][node]
    return frames


@pytest.fixture(scope="module")
def recording(glassheap, program, tmp_path_factory):
    path = tmp_path_factory.mktemp("web") / "server.ghr"
    run(glassheap, "run", "-o", path, "--", program("web_server"), os.fsdecode(b"bad \xff\x1b[2J"),
        check=True)
    return path


@pytest.fixture(scope="module")
def page(glassheap, recording):
    return run(glassheap, "report", recording, "--at", "busy", "--html", "-", check=True).stdout


def test_the_chosen_moment_has_the_sites_of_the_json_report(glassheap, recording, page):
    report = json.loads(run(glassheap, "report", recording, "--at", "busy", "--json", check=True).stdout)
    data = data_of(page)
    moment = data["processes"][0]["moments"][0]
    assert moment["label"] == "busy"
    assert moment["report"]["rss"] == report["rss"]
    assert len(report["sites"]) >= 4
    for column in ("live_bytes", "allocated_bytes", "pinned_bytes"):
        assert moment["sites"][column] == [site[column] for site in report["sites"]]
    for node, site in zip(moment["sites"]["node"], report["sites"], strict=True):
        for (name, line), frame in zip(stack_of(data["stacks"], node), site["frames"], strict=True):
            assert (name, line) == (frame["function"] or name, frame["line"] or 0)


def test_it_holds_every_process_and_mark_with_the_peak_and_the_end(page):
    server, worker = data_of(page)["processes"]
    assert {moment["label"] for moment in server["moments"]} >= {"cache warm", "busy", r"bad \xff\x1b[2J"}
    assert sum(moment["is_peak"] for moment in server["moments"]) == 1
    assert sum(moment["is_end"] for moment in server["moments"]) == 1
    assert max(server["ticks"]["total_bytes"]) == server["peak_bytes"]
    assert [mark["label"] for mark in worker["marks"]] == ["worker ready"]


def test_it_carries_the_licences_of_its_libraries(page):
    for notice in ("uplot 1.", "Leon Sorokin", "d3-flame-graph 5.", "Apache License", "Mike Bostock"):
        assert notice in page


@pytest.mark.parametrize("path, cause", [("/dev/full", "No space"), ("no/folder/page.html", "No such file")])
def test_a_page_that_cannot_be_written_is_an_error(glassheap, recording, tmp_path, path, cause):
    result = run(glassheap, "report", recording, "--html", path, cwd=tmp_path)
    assert result.returncode == 1
    assert path in result.stderr and cause in result.stderr


def test_the_page_never_replaces_the_recording(glassheap, recording):
    before = recording.read_bytes()
    assert run(glassheap, "report", recording, "--html", recording).returncode != 0
    assert recording.read_bytes() == before


@pytest.mark.parametrize("npm", [None, "#!/bin/sh\nexit 1\n"], ids=["no npm", "npm fails"])
def test_without_node_the_build_goes_on_with_an_empty_page(root, tmp_path, npm):
    if npm is not None:
        (tmp_path / "npm").write_text(npm)
        (tmp_path / "npm").chmod(0o755)
    result = run(shutil.which("cmake"), f"-DSOURCE={root}/web", f"-DBUILD={tmp_path}/web", "-P",
                 root / "web/bundle.cmake", env={**os.environ, "PATH": str(tmp_path)})
    assert result.returncode == 0
    assert "Node.js" in result.stderr
    assert (tmp_path / "web/page.html").read_text() == ""


def test_the_lock_file_names_no_registry(root):
    assert '"resolved"' not in (root / "web/package-lock.json").read_text()
