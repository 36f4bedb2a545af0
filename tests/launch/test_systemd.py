"""`run` as the main process of a systemd service."""

import os
import select
import shutil
import socket
import struct
import sys

import pytest

from recorder.support import LIMIT_SECONDS, can_unshare, eventually, go_on, read_line

# Checks what sd_listen_fds and sd_watchdog_enabled check, with libsystemd itself.
ACTIVATED = """
import ctypes, socket
systemd = ctypes.CDLL("libsystemd.so.0")
period = ctypes.c_uint64()
answer = f"{systemd.sd_listen_fds(0)} {systemd.sd_watchdog_enabled(0, ctypes.byref(period))} {period.value}"
socket.socket(fileno=3).accept()[0].sendall(answer.encode())
"""

NOTIFY = """
import os, socket, sys
def notify(text, *descriptors):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
        line.connect(os.environ["NOTIFY_SOCKET"].replace("@", "\\0", 1))
        socket.send_fds(line, [text.encode()], descriptors) if descriptors else line.send(text.encode())
"""

with_systemd = pytest.mark.skipif(not shutil.which("systemd-socket-activate"), reason="needs systemd's tools")


@with_systemd
@pytest.mark.parametrize("recorded", [False, True])
def test_socket_activation_and_the_watchdog(lab, recorded):
    service = [sys.executable, "-c", ACTIVATED]
    watchdog = ["sh", "-c", 'WATCHDOG_PID=$$ WATCHDOG_USEC=7000000 exec "$@"', "sh"]
    path = str(lab.folder / "s")
    manager = lab.spawn(["systemd-socket-activate", "-l", path, "-E", "ASAN_OPTIONS", *watchdog,
                         *(lab.command(service) if recorded else service)])
    with socket.socket(socket.AF_UNIX) as client:
        eventually(lambda: client.connect_ex(path) == 0)
        client.settimeout(LIMIT_SECONDS)
        assert client.recv(100) == b"1 1 7000000"
    assert manager.wait(LIMIT_SECONDS) == 0


def test_variables_that_name_another_process_stay(lab):
    result = lab.run(["printenv", "LISTEN_PID", "WATCHDOG_PID"],
                     env={**os.environ, "LISTEN_PID": "1", "WATCHDOG_PID": "1"})
    assert result.stdout.split() == ["1", "1"]


class Manager:
    """The receiving end of NOTIFY_SOCKET."""

    def __init__(self, lab, name):
        self.lab, self.name = lab, name
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.socket.bind(name.replace("@", "\0", 1))
        self.socket.settimeout(LIMIT_SECONDS)

    def start(self, command, **variables):
        command = [sys.executable, "-uc", NOTIFY + command] if isinstance(command, str) else command
        return self.lab.start(command, env={**os.environ, "NOTIFY_SOCKET": self.name, **variables})

    def hear(self):
        """Gives the text, the sender and the descriptors."""
        text, control, _, _ = self.socket.recvmsg(4096, 4096)
        parts = {kind: data for _, kind, data in control}
        descriptors = [number for number, in struct.iter_unpack("i", parts.get(socket.SCM_RIGHTS, b""))]
        return text.decode(), struct.unpack("3i", parts[socket.SCM_CREDENTIALS])[0], descriptors


@pytest.fixture(params=["path", "abstract"])
def manager(lab, request):
    made = Manager(lab, str(lab.folder / "n") if request.param == "path" else f"@glassheap-{os.getpid()}")
    with made.socket:
        yield made


def test_the_commands_notices_come_from_the_main_process(manager):
    run = manager.start('notify(f"READY=1\\nMAINPID={os.getpid()}\\nSTATUS=up"); kept = os.memfd_create("m");'
                        'os.write(kept, b"state"); notify("FDSTORE=1", kept);'
                        'notify("STOPPING=1"); os._exit(3)')
    assert run.wait(LIMIT_SECONDS) == 3
    assert manager.hear() == ("READY=1\nSTATUS=up", run.pid, [])
    text, sender, [descriptor] = manager.hear()
    assert (text, sender, os.pread(descriptor, 9, 0)) == ("FDSTORE=1", run.pid, b"state")
    os.close(descriptor)
    assert manager.hear() == ("STOPPING=1", run.pid, [])


def test_a_workers_notice_comes_from_another_process_of_the_service(manager):
    run = manager.start('os.wait() if os.fork() else (notify("READY=1"), input())')
    text, sender, _ = manager.hear()
    assert text == "READY=1" and sender != run.pid and os.getpgid(sender) == run.pid
    go_on(run)
    assert run.wait(LIMIT_SECONDS) == 0


def test_a_strangers_notice_is_dropped(manager):
    run = manager.start('print(os.environ["NOTIFY_SOCKET"]); input(); notify("READY=1")')
    name = read_line(run.stdout).strip().replace("@", "\0")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as stranger:
        stranger.sendto(b"", name)
        stranger.sendto(b"STOPPING=1", name)
    go_on(run)
    assert run.wait(LIMIT_SECONDS) == 0
    assert manager.hear()[0] == "READY=1" and not select.select([manager.socket], [], [], 0)[0]


@with_systemd
def test_systemd_notify_gets_through_its_barrier(manager):
    run = manager.start(["sh", "-c", "systemd-notify --ready; exit $?"])
    assert manager.hear()[0] == "READY=1"
    text, _, [descriptor] = manager.hear()
    assert text == "BARRIER=1"
    os.close(descriptor)
    assert run.wait(LIMIT_SECONDS) == 0


@pytest.mark.skipif(not can_unshare(), reason="needs user namespaces")
@pytest.mark.parametrize("manager", ["path"], indirect=True)
@pytest.mark.parametrize("variables", [{}, {"RUNTIME_DIRECTORY": "/missing:/too", "TMPDIR": "/" + "t" * 200}])
def test_a_notice_from_another_network_namespace(manager, variables):
    script = NOTIFY + 'print(os.environ["NOTIFY_SOCKET"]); notify("READY=1"); input()'
    run = manager.start(["unshare", "-Urn", sys.executable, "-uc", script], **variables)
    path = read_line(run.stdout).strip()
    assert os.stat(path).st_mode & 0o222 == 0o222
    assert manager.hear() == ("READY=1", run.pid, [])
    go_on(run)
    assert run.wait(LIMIT_SECONDS) == 0 and not os.path.exists(path)
