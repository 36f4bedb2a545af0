"""The scan has code for arm64 that no other test compiles."""

import subprocess


def test_the_scan_compiles(root, tmp_path):
    sources = [file for folder in ("still", "graph", "blocks", "core", "check")
               for file in (root / "src/cli/probes" / folder).glob("*.c")]
    assert len(sources) > 20
    # Debian's headers of the libraries are the same for every processor.
    subprocess.run(["aarch64-linux-gnu-gcc", "-c", "-std=gnu11", "-D_GNU_SOURCE", "-Wall", "-Wextra",
                    "-Werror", "-I", root / "src", "-I", root / "include", "-idirafter", "/usr/include",
                    "-idirafter", "/usr/include/x86_64-linux-gnu", *sources], cwd=tmp_path, check=True)
