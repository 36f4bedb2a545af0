"""Writes a large project for Ninja, shaped as CMake's are: libraries that depend on one another, in several
configurations, with generated headers and a few variables for each object."""

import random
from pathlib import Path

LIBRARIES, SOURCES, HEADERS, HEADERS_USED = 160, 40, 12, 24
CONFIGURATIONS = {"debug": "-O0 -g", "release": "-O2 -DNDEBUG", "checked": "-O1 -fsanitize=undefined",
                  "coverage": "-O0 --coverage", "small": "-Os", "profile": "-O2 -pg"}
RULES = """cxx = c++
rule generate
  command = generate $in > $out
rule compile
  command = $cxx $defines $includes $flags -o $out -c $in
  description = compile $out
rule archive
  command = ar qc $out $in
  description = archive $out
rule link
  command = $cxx $flags -o $out $in
"""


def write_project(folder: Path) -> None:
    choices = random.Random(1)
    lines = [RULES]
    for number in range(LIBRARIES):
        library = f"library{number}"
        used = [f"library{other}" for other in choices.sample(range(number), min(number, 5))]
        own = [f"src/{library}/unit{n}.cc" for n in range(SOURCES)]
        (folder / "src" / library).mkdir(parents=True, exist_ok=True)
        for file in [*own, *(f"src/{library}/part{n}.h" for n in range(HEADERS))]:
            (folder / file).touch()
        headers = [f"src/{one}/part{n}.h" for one in [library, *used] for n in range(HEADERS)]
        included = [" ".join(choices.sample(headers, min(len(headers), HEADERS_USED))) for _ in own]
        for name, flags in CONFIGURATIONS.items():
            objects = [f"{name}/{library}_unit{n}.o" for n in range(SOURCES)]
            generated = " ".join(f"{name}/{one}_config.h" for one in [library, *used])
            lines.append(f"build {name}/{library}_config.h: generate src/{library}/part0.h")
            for output, source, uses in zip(objects, own, included):
                lines += [f"build {output}: compile {source} | {uses} || {generated}",
                          f"  defines = -DBUILDING_{library.upper()}", f"  flags = {flags} -Wall",
                          f"  includes = {' '.join(f'-Isrc/{one}' for one in used)} -I{name}"]
            archives = " ".join(f"{name}/{one}.a" for one in [library, *used])
            lines += [f"build {name}/{library}.a: archive {' '.join(objects[1:])}",
                      f"build {name}/{library}_test: link {objects[0]} {archives}", f"  flags = {flags}"]
    (folder / "build.ninja").write_text("\n".join(lines) + "\n")
