"""A virtual machine, for tests that need a certain kernel or settings that are system-wide.

It boots Debian's kernel under qemu, with busybox and the given files in an initramfs. It has no disk and no
network. /proc, /sys, /dev and cgroup v2 at /sys/fs/cgroup are mounted, and a script runs as root. apt fetches
the kernel and busybox into a cache folder; neither is installed."""

import platform
import re
import shutil
import stat
import subprocess
from base64 import b64decode
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
sh -e /script </dev/null >/tmp/stdout 2>/tmp/stderr
status=$?
echo; echo "@stdout"; base64 /tmp/stdout; echo "@stderr"; base64 /tmp/stderr; echo "@status $status"
poweroff -f
"""


class Unavailable(Exception):
    """This host cannot have such a machine."""


def output_of(*command, folder=None):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"{command} ended with status {done.returncode}: {done.stderr}"
    return done.stdout


def fetch(package, pattern, cache):
    """Gives the one file of a Debian package that matches the pattern."""
    kept = cache / package
    if not kept.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache) as scratch:
            output_of("apt-get", "-qq", "download", package, folder=scratch)
            output_of("dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), "files", folder=scratch)
            next(Path(scratch, "files").glob(pattern)).rename(kept)
    return kept


def kernel_package(series):
    """The newest of the series. The cloud flavour is the smallest."""
    pattern = rf"^linux-image-{re.escape(series)}\.[0-9][^ ]*-cloud-amd64$"
    names = [line.split()[0] for line in output_of("apt-cache", "search", "-n", pattern).splitlines()]
    if not names:
        raise Unavailable(f"apt knows no Linux {series} of Debian's; Debian 12 has 6.1, after apt-get update")
    return max(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])


def libraries_of(file):
    """What the dynamic loader needs for a file, the loader included. Nothing for other kinds of file."""
    listing = subprocess.run(["ldd", file], capture_output=True, text=True).stdout
    return re.findall(r"(/\S+) \(0x", listing)


def loaded_later(file):
    """The libraries that the command opens itself, which it has by their names."""
    if Path(file).name != "glassheap":
        return []
    cache = dict(re.findall(r"^\t(\S+) \(libc6,x86-64\) => (.*)", output_of("/sbin/ldconfig", "-p"), re.M))
    named = re.findall(rb"lib[a-z0-9]+\.so\.\d+", Path(file).read_bytes())
    return [cache[name] for name in map(bytes.decode, named) if name in cache]


def archive(files):
    """A cpio archive in the "newc" format, of executable files by their absolute paths."""
    folders = sorted({str(folder) for path in files for folder in Path(path).parents} - {"/"})
    entries = [*((folder, stat.S_IFDIR, b"") for folder in folders),
               *((path, stat.S_IFREG, content) for path, content in files.items()), ("TRAILER!!!", 0, b"")]
    packed = bytearray()
    for inode, (path, kind, content) in enumerate(entries, 1):
        name = path.lstrip("/").encode() + b"\0"
        fields = [inode, kind | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name), 0]
        for part in (b"070701" + b"".join(b"%08x" % field for field in fields) + name, content):
            packed += part
            packed += bytes(-len(packed) % 4)
    return packed


@dataclass(frozen=True)
class Machine:
    cache: Path
    series: str = "6.1"
    memory_mib: int = 1024
    processors: int = 1
    kernel_options: str = ""

    def run(self, script, files, timeout=600):
        """Boots, runs the script with `sh -e` and gives a CompletedProcess. `files` maps paths in the machine
        to files of the host; their shared libraries come along."""
        if platform.machine() != "x86_64" or not shutil.which("apt-get"):
            raise Unavailable("the virtual machine needs an x86-64 host with apt")
        kernel = fetch(kernel_package(self.series), "boot/vmlinuz-*", self.cache)
        files = {**files, **{library: library for file in files.values() for library in loaded_later(file)}}
        sources = {**files, "/bin/busybox": fetch("busybox-static", "**/bin/busybox", self.cache)}
        sources.update({library: library for file in files.values() for library in libraries_of(file)})
        contents = {path: Path(file).read_bytes() for path, file in sources.items()}
        with TemporaryDirectory() as scratch:
            initramfs = Path(scratch, "initramfs")
            initramfs.write_bytes(archive({**contents, "/init": INIT.encode(), "/script": script.encode()}))
            # Plain emulation works everywhere, also inside another virtual machine.
            done = subprocess.run(
                ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", str(self.memory_mib),
                 "-smp", str(self.processors), "-nodefaults", "-display", "none", "-serial", "stdio",
                 "-no-reboot", "-kernel", kernel, "-initrd", initramfs,
                 "-append", f"console=ttyS0 no_timer_check quiet loglevel=1 panic=-1 {self.kernel_options}"],
                stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=timeout)
        found = re.search(r"@stdout\s(.*)@stderr\s(.*)@status (\d+)", done.stdout, re.DOTALL)
        assert found, f"the machine ended before its script did:\n{done.stdout}{done.stderr}"
        stdout, stderr = (b64decode(text).decode(errors="replace") for text in found.group(1, 2))
        return subprocess.CompletedProcess(script, int(found[3]), stdout, stderr)
