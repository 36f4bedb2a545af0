"""Mappings of real runtimes."""

import re
import shutil
from pathlib import Path

import pytest

MIB = 1 << 20
MAPPER = """
import java.io.RandomAccessFile;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;

public class Mapper {
    static MappedByteBuffer kept;
    static byte[][] objects = new byte[200][];

    public static void main(String[] arguments) throws Exception {
        try (RandomAccessFile file = new RandomAccessFile("index.bin", "rw")) {
            kept = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 64 << 20).load();
        }
        for (int i = 0; i < objects.length; i++)
            objects[i] = new byte[500000];
        System.out.println("ready");
        System.in.read();
    }
}
"""


def resident_bytes_of(pid, name):
    return 1024 * int(re.search(rf"(?s){name}\n.*?Rss: +(\d+)", Path(f"/proc/{pid}/smaps").read_text())[1])


@pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK")
def test_javas_file_and_heap(cli):
    (cli.folder / "Mapper.java").write_text(MAPPER)
    cli.shell("javac Mapper.java")
    with cli.live("java", "-Xmx1g", "-XX:+UseSerialGC", "Mapper", options="") as pid:
        most = resident_bytes_of(pid, "index.bin")
        report = cli.json("report", pid)
        least = resident_bytes_of(pid, "index.bin")
    [site] = [site for site in report["sites"] if site["file"] == f"{cli.folder}/index.bin"]
    assert (site["kind"], site["live_bytes"]) == ("mapping", 64 * MIB)
    # The kernel may drop its pages at any time.
    assert least <= site["resident_bytes"] <= most
    assert any("map0" in (frame["function"] or "") for frame in site["frames"])
    named = sum(row["resident_bytes"] for row in report["mappings"]
                if row["site"] and row["part"] == "other_anonymous")
    assert named > max(95 * MIB, 0.9 * report["rss"]["parts"]["other_anonymous"])
