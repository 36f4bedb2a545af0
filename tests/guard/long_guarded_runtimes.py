"""Runtimes that take SIGSEGV in their stride, while every block is guarded."""

import subprocess

JAVA = """public class Nulls {
    static int length(String text) { return text.length(); }
    static int deep(int n) { return deep(n + 1) + 1; }
    public static void main(String[] arguments) {
        int caught = 0;
        for (int i = 1; i <= 500000; i++)
            try { length(i % 100000 == 0 ? null : "x"); } catch (NullPointerException e) { caught++; }
        try { deep(0); } catch (StackOverflowError e) { caught++; }
        System.out.println(caught);
    }
}"""
GO = """package main
// #include <stdlib.h>
// static int stale(void) { char *volatile block = malloc(64); free(block); return *block; }
import "C"
func follow(pointer *int) (caught bool) {
    defer func() { caught = recover() != nil }()
    return *pointer == 1
}
func main() { println(follow(nil)); C.stale() }
"""


def test_java_catches_its_own_faults(preloaded, tmp_path):
    (tmp_path / "Nulls.java").write_text(JAVA)
    subprocess.run(["javac", "Nulls.java"], cwd=tmp_path, check=True)
    done = subprocess.run(["java", "-Xcheck:jni", "-Xmx64m", "Nulls"], cwd=tmp_path,
                          env=preloaded("guard_bytes=1"),
                          text=True, capture_output=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "6\n", "")


def test_go_recovers_from_its_own_fault_and_not_from_ours(preloaded, tmp_path):
    (tmp_path / "main.go").write_text(GO)
    subprocess.run(["go", "build", "main.go"], cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "main"], env=preloaded("guard_bytes=1"), text=True,
                          capture_output=True, timeout=300)
    assert done.returncode == 2 and done.stderr.startswith("true\nglassheap: read after free")
