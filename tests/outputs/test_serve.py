"""`glassheap serve`, on loopback, with a real Prometheus and the real pprof."""

import http.client
import json
import os
import re
import select
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from consumers import MIB, Metrics, eventually, pprof, pprof_top


def fetch(address, path, method="GET", **options):
    with closing(http.client.HTTPConnection(address, timeout=90)) as connection:
        connection.request(method, path, **options)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")


@pytest.fixture
def serve(glassheap, start):
    """Gives the address of a new server, which must still be there to end cleanly with the test."""
    servers = []

    def start_server(*arguments, listen="127.0.0.1:0"):
        servers.append(start(glassheap, "serve", *arguments, "--listen", listen, stderr=subprocess.PIPE))
        line = next(line for line in servers[-1].stderr if "serving" in line)
        return re.search(r"http://(\S+)/metrics", line)[1]

    yield start_server
    for server in servers:
        server.terminate()
        assert server.wait() == 0, server.stderr.read()


def scrape(address, query=""):
    status, text = fetch(address, "/metrics" + query)
    assert status == 200
    return Metrics(text)


def test_prometheus_follows_a_growing_program(serve, subject, start, tmp_path):
    target = subject()
    job = {"job_name": "glassheap", "scrape_interval": "1s",
           "static_configs": [{"targets": [serve(target.pid)]}]}
    config, log = tmp_path / "prometheus.yml", tmp_path / "log"
    config.write_text(json.dumps({"scrape_configs": [job]}))
    with log.open("w") as messages:
        start("prometheus", f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/data",
              "--web.listen-address=127.0.0.1:0", stderr=messages)
    eventually(lambda: "ready to receive" in log.read_text())
    address = eventually(lambda: re.search(r'"Listening on".* address=(127.0.0.1:\d+)', log.read_text()))[1]

    def series():
        _, answer = fetch(address, "/api/v1/query?query=glassheap_heap_live_bytes%5B10m%5D")
        rows = json.loads(answer)["data"]["result"]
        return [float(value) // MIB for row in rows for _, value in row["values"]]

    for mebibytes in [16, 32]:
        target.tell("grow")
        eventually(lambda: mebibytes in series())
    history = series()
    assert history == sorted(history)


def test_pprof_reads_one_process_or_all(serve, subject):
    parent = subject()
    parent.tell("grow")
    child = parent.tell("fork")
    parent.tell("grow", "churn")
    url = f"http://{serve(parent.pid)}/debug/pprof"
    assert pprof_top(f"{url}/heap")[1]["grow_cache"][1] == 32 * MIB
    assert pprof_top(f"{url}/heap?pid={parent.pid}")[1]["grow_cache"][1] == 32 * MIB
    assert pprof_top(f"{url}/heap?pid={child}")[1]["grow_cache"][1] == 16 * MIB
    assert pprof_top(f"{url}/heap", f"-tagfocus=pid=^{parent.pid}$")[1]["grow_cache"][1] == 32 * MIB
    assert pprof_top(f"{url}/allocs")[1]["churn_buffers"][1] == 64 * MIB
    assert "pprof -base" in pprof("-top", f"{url}/heap?seconds=1", check=False)


def test_python_frames_are_served_whatever_their_names(serve, start, preloaded, cli):
    # It is no path, and has a terminal's escape, a label's quotes, and a byte that is not UTF-8.
    code = ("keep = lambda: b'1' * (32 << 20)\n"
            r"keep.__code__ = keep.__code__.replace(co_qualname='Shop.keep', co_firstlineno=7,"
            r" co_filename='/\x1b[2J\"\\\n\udcff.py')"
            "\nkept = keep()\nprint(flush=True)\ninput()")
    target = start("/usr/bin/python3", "-c", code, env=preloaded("allow_inspect=1"))
    assert target.stdout.readline() == "\n"
    address = serve(target.pid)
    [served] = scrape(address).values("site_live_bytes", function="Shop.keep")
    url = f"http://{address}/debug/pprof/heap"
    assert served // MIB == pprof_top(url)[1]["Shop.keep"][1] // MIB == 32
    text = cli("report", target.pid).stdout
    assert "\x1b" not in text and re.search(r"Shop\.keep .*\.py:7", text)


def test_what_workers_inherit_is_counted_once(serve, subject):
    parent = subject()
    parent.tell(*["grow"] * 6, *["fork"] * 8)
    metrics = scrape(serve(parent.pid))
    assert metrics.values("service_processes") == [9]
    assert 96 * MIB < metrics.values("service_pss_bytes")[0] < sum(metrics.values("rss_bytes")) / 6
    assert metrics.values("service_site_live_bytes", function="grow_cache") + metrics.values(
        "service_site_live_bytes", function="new_entry") == [96 * MIB]
    assert sum(metrics.values("site_live_bytes")) == sum(metrics.values("service_site_live_bytes"))


@pytest.mark.parametrize("flag, name", [("--pidfile", "app.pid"), ("--cgroup", "group/inner/cgroup.procs")])
def test_a_service_is_followed_across_restarts_by_the_same_series(serve, subject, tmp_path, flag, name):
    (tmp_path / "group/inner").mkdir(parents=True)
    (tmp_path / "group/cgroup.procs").touch()
    address = serve(flag, tmp_path / (name if flag == "--pidfile" else "group"))
    assert scrape(address).values("service_processes") == [0]
    seen = []
    for workers in 1, 3:
        parent = subject()
        parent.tell("grow")
        children = [parent.tell("fork") for _ in range(workers)]
        listed = [parent.pid, *children] if flag == "--cgroup" else [f" {parent.pid}\r", "/var/lib/app"]
        (tmp_path / name).write_text("".join(f"{line}\n" for line in listed))
        eventually(lambda: scrape(address).values("service_processes") == [1 + workers])
        seen.append({(series, *labels.items()) for series, labels, _ in scrape(address).series})
        assert scrape(address, f"?pid={parent.pid}").values("rss_bytes")
        os.killpg(parent.pid, signal.SIGKILL)
        eventually(lambda: scrape(address).values("service_processes") == [0])
    assert seen[0] == seen[1] and not [key for key in seen[0] if "pid" in dict(key[1:])]


@pytest.mark.parametrize("arguments, message", [
    (["--cgroup", "/etc/passwd"], "is no cgroup"), (["--pidfile", "/etc/passwd"], "not a process id"),
    (["--pidfile", "/"], "not a small regular file"), (["1", "--pidfile", "x"], "only one"), ([], "missing")])
def test_a_service_that_cannot_be_followed(cli, arguments, message):
    result = cli("serve", *arguments)
    assert result.returncode in (1, 2) and message in result.stderr


def test_a_group_is_waited_for_and_its_own_charge_is_given_without_a_member(serve, tmp_path):
    address = serve("--cgroup", tmp_path / "group")
    assert scrape(address).values("service_processes") == [0]
    (tmp_path / "made").mkdir()
    for name, content in {"cgroup.procs": "", "memory.max": 900, "memory.current": 700,
                          "memory.events": "oom_kill 2"}.items():
        (tmp_path / "made" / name).write_text(f"{content}\n")
    (tmp_path / "made").rename(tmp_path / "group")
    eventually(lambda: scrape(address).values("service_cgroup_limit_bytes") == [900])
    assert scrape(address).values("service_cgroup_oom_kills_total") == [2]


def test_a_workers_counter_does_not_fall_when_its_parent_allocates(serve, subject):
    parent = subject()
    child = parent.tell("churn", "fork")
    address = serve(parent.pid)

    def churned():
        return {int(labels["pid"]): value for name, labels, value in scrape(address).series
                if name.endswith("site_allocated_bytes_total") and labels["function"] == "churn_buffers"}

    assert churned() == {parent.pid: 64 * MIB, child: 64 * MIB}
    parent.tell("churn")
    eventually(lambda: churned() == {parent.pid: 128 * MIB, child: 64 * MIB})


def test_children_come_and_go_and_outlive_their_parent(serve, subject):
    parent = subject()
    address = serve(parent.pid)
    first, second = parent.tell("fork"), parent.tell("fork")

    def served():
        return {int(labels["pid"]) for name, labels, _ in scrape(address).series if name == "heap_live_bytes"}

    eventually(lambda: served() == {parent.pid, first, second})
    assert len(scrape(address, f"?pid={first}").values("rss_bytes")) == 1
    os.kill(first, signal.SIGKILL)
    os.kill(parent.pid, signal.SIGKILL)
    eventually(lambda: served() == {second})
    os.kill(second, signal.SIGKILL)
    eventually(lambda: scrape(address).values("serve_processes") == [0, 0, 0])
    assert fetch(address, "/debug/pprof/heap")[0] == 503


def test_processes_past_the_limit_are_counted(serve, subject):
    parent = subject()
    parent.tell(*["fork"] * 4)
    metrics = scrape(serve(parent.pid, parent.pid, "--max-processes", "3"))
    assert len(metrics.values("rss_bytes")) == 3
    assert metrics.values("serve_processes", state="omitted") == [2]


def test_close_scrapes_share_a_reading(serve, subject):
    address = serve(subject().pid)
    texts = [fetch(address, "/metrics")[1] for _ in range(20)]
    times = sorted({float(re.search(r"snapshot_timestamp_seconds\{.*\} (\S+)", text)[1]) for text in texts})
    assert all(later - earlier > 0.99 for earlier, later in zip(times, times[1:]))


def test_names_stay_text_and_nothing_private_is_served(serve, subject):
    target = subject(b'a"} 1\n\\\x1b\xff'.decode(errors="surrogateescape"), "--password=hunter2")
    target.tell("grow")
    address = serve(target.pid)
    assert scrape(address).values("process_info", process=r'a\"} 1\\x0a\\\\x1b\\xff') == [1]
    for path in ["/", "/metrics"]:
        assert not re.search("hunter2|contents of a block|\x1b", fetch(address, path)[1])


def test_requests_that_are_refused(serve, subject):
    address = serve(subject().pid)
    assert fetch(address, "/metrics", "POST")[0] == 405
    assert fetch(address, "/metrics", headers={"Content-Length": "1000000000"})[0] == 413
    assert fetch(address, "/metrics", headers={"Padding": "x" * 20000})[0] == 431
    assert fetch(address, "/debug/pprof/profile")[0] == 404
    assert fetch(address, "/metrics?pid=all")[0] == 400
    assert fetch(address, f"/debug/pprof/heap?pid={os.getpid()}")[0] == 404
    assert fetch(address, "/metrics", "HEAD") == (200, "")


def test_slow_clients_are_bounded_and_cannot_keep_a_scraper_out(serve, subject):
    address = serve(subject().pid)
    with ExitStack() as stack:
        slow = [stack.enter_context(socket.create_connection(address.split(":"), 90)) for _ in range(100)]
        for client in slow:
            client.sendall(b"GET /metr")
        assert fetch(address, "/metrics")[0] == 200
        closed = select.select(slow, [], [], 0)[0]
        assert len(slow) - len(closed) < 64


def test_a_burst_of_scrapers_is_answered_in_full(serve, subject):
    address = serve(subject().pid)
    with ThreadPoolExecutor(100) as pool:
        assert set(pool.map(lambda _: fetch(address, "/metrics")[0], range(300))) == {200}


@pytest.mark.parametrize("listen", ["0", ":0", " localhost:0 "])
def test_a_port_alone_is_on_loopback(serve, subject, listen):
    assert serve(subject().pid, listen=listen).startswith("127.0.0.1:")


def test_what_cannot_be_served_gets_its_cause(serve, subject, cli, start):
    pid = subject().pid
    ended = start("true")
    ended.wait()
    for arguments, cause in [([pid, "--listen", serve(pid)], "already in use"),
                             ([pid, "--listen", "127.0.0.1:99999"], "port from 0 to 65535"),
                             ([pid, "--listen", "::1:0"], "brackets"),
                             ([pid, ended.pid, "--listen", "0"], "no such process")]:
        result = cli("serve", *arguments)
        assert result.returncode != 0 and cause in result.stderr


def test_a_server_library_that_cannot_be_loaded(subject, glassheap, tmp_path):
    (tmp_path / "libmicrohttpd.so.12").write_text("not a library")
    result = subprocess.run([glassheap, "serve", str(subject().pid), "--listen", "0"], capture_output=True,
                            text=True, timeout=60, env={**os.environ, "LD_LIBRARY_PATH": str(tmp_path)})
    assert result.returncode == 1 and "install libmicrohttpd" in result.stderr
