"""The names of sites in a real JVM, and in the latest Go and Go for AArch64."""

import os
import shutil
import subprocess

import pytest

from reports.test_generated_code import check_go, said
from reports.test_symbols import build

JAVA = """import java.util.*;
import java.util.zip.Inflater;
public class Leak {
    static List<Inflater> open = new ArrayList<>();
    static void openStreams() { open.add(new Inflater()); }
    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 20000; i++) openStreams();
        Thread.sleep(1200);
        System.out.println(ProcessHandle.current().pid());
    }
}
"""


def test_a_map_that_the_jvm_writes_as_it_exits_names_the_method(cli):
    build(cli, "javac Leak.java", JAVA, "Leak.java")
    java = ["java", "-Xmx64m", "-XX:+PreserveFramePointer"]
    assert "-XX:+DumpPerfMapAtExit" in said(cli, cli.record("plain.ghr", *java, "Leak"))
    done = cli.call("run", "-o", "leak.ghr", "--", *java, "-XX:+UnlockDiagnosticVMOptions",
                    "-XX:+DumpPerfMapAtExit", "-Xbatch", "-XX:CompileCommand=quiet",
                    "-XX:CompileCommand=dontinline,Leak::openStreams", "Leak")
    os.unlink(f"/tmp/perf-{int(done.stdout)}.map")
    sites = [site for site in cli.json("report", "leak.ghr")["sites"]
             if cli.own_function(site) == "Leak.openStreams"]
    assert sum(site["live_bytes"] for site in sites) > 100e6 and "from Leak.openStreams" in done.stderr
    assert all(site["frames"][site["own_frame"]]["language"] == "java" for site in sites)


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
@pytest.mark.parametrize("flags", ["", "-buildmode=pie", "-ldflags=-s", "-ldflags=-s -buildmode=pie"])
def test_the_latest_go(cli, request, flags):
    prefix = request.getfixturevalue("build") / "go-latest"
    if not prefix.exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "--override-channels",
                        "-c", "conda-forge", "--no-deps", "go"], check=True)
    check_go(cli, f"GOTOOLCHAIN=local GOROOT={prefix}/go {prefix}/go/bin/go", flags)


WALKER = """package main

// #include <stdint.h>
// #include <stddef.h>
// size_t gh_unwind(uintptr_t *frames, size_t capacity, const void *caller);
import "C"
import ("fmt"; "runtime")

var frames [32]C.uintptr_t

//go:noinline
func inner() C.size_t { return C.gh_unwind(&frames[0], 32, nil) }

func main() {
    for _, frame := range frames[:inner()] {
        fmt.Println(runtime.FuncForPC(uintptr(frame) - 1).Name())
    }
}
"""


def test_go_for_aarch64(cli, root):
    build(cli, f"""aarch64-linux-gnu-gcc -O2 -fPIC -c -D_GNU_SOURCE '-DGH_VERSION="0"' -fno-strict-aliasing \\
                       -I{root}/src {root}/src/profile/*.c {root}/src/base/*.c
                   ar rc profiler.a *.o
                   export GOARCH=arm64 CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc
                   CGO_LDFLAGS=$PWD/profiler.a go build app.go
                   qemu-aarch64 -L /usr/aarch64-linux-gnu ./app > names""", WALKER, "app.go")
    names = (cli.folder / "names").read_text().split()
    assert names[names.index("main.inner"):][:3] == ["main.inner", "main.main", "runtime.main"]
