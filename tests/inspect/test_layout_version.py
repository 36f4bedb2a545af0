"""A command reads every library of its layout version, so the layout must not change under one version."""

import hashlib
import re
from pathlib import Path

import pytest

SOURCES = Path(__file__).resolve().parents[2] / "src"
LAYOUTS = Path(__file__).with_name("layouts.txt")
VERSION = r"#define GH_LAYOUT_VERSION (\d+)"


def headers():
    """The root's header and all that it includes."""
    texts, waiting = {}, ["inspect/root.h"]
    while waiting:
        name = waiting.pop()
        if name not in texts:
            texts[name] = (SOURCES / name).read_text()
            waiting += re.findall(r'#include "(.*/.*)"', texts[name])
    return texts


def tokens(name, text):
    """Without comments, messages and declarations of what is defined elsewhere. Of src/base, only the structs
    that the books embed."""
    text = re.sub(r'(?s)"[^"\n]*"|/\*.*?\*/|//[^\n]*|\\\n', lambda found: found[0] * (
        found[0].startswith('"') and " " not in found[0]), text)
    if name.startswith("base/"):
        text = " ".join(re.findall(r"(?m)^struct .*gh_(?:lock|random) \{[^}]*\}", text))
    text = re.sub(rf"(?m)^#include.*|{VERSION}|^extern [^;{{]*;|^(?!typedef)\w[^;{{}}#]*\);", "", text)
    return re.findall(r"\w+|\S", text)


def fingerprint(texts):
    words = [word for name in sorted(texts) for word in tokens(name, texts[name])]
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]


def test_the_layout_changes_only_with_its_version():
    texts = headers()
    version, found = int(re.search(VERSION, texts["inspect/root.h"])[1]), fingerprint(texts)
    rows = [line.split() for line in LAYOUTS.read_text().splitlines() if not line.startswith("#")]
    assert [int(number) for number, _ in rows] == list(range(1, len(rows) + 1))
    last = len(rows)
    if (version, found) != (last, rows[-1][1]):
        pytest.fail(pytrace=False, reason=f"""The layout of the books is not that of layout version {last}.
Set GH_LAYOUT_VERSION to {last + 1} in src/inspect/root.h, and add this line to tests/inspect/layouts.txt:
    {last + 1} {found}
Only if no release has version {last}, or no byte has changed its place or meaning (a new name, say),
keep GH_LAYOUT_VERSION at {last} and replace that file's last line with:
    {last} {found}""")


@pytest.mark.parametrize("name, old, new, counts", [
    ("heap/layout.h", "uint32_t", "uint16_t", True),
    ("heap/layout.h", "GH_FAMILY_NEW, GH_FAMILY_NEW_ARRAY", "GH_FAMILY_NEW_ARRAY, GH_FAMILY_NEW", True),
    ("profile/layout.h", ">>", "<<", True),
    ("access/layout.h", "uint64_t", "double", True),
    ("base/lock.h", "uint32_t waits;", "uint64_t waits;", True),
    ("heap/layout.h", "/* ", "/* Reworded; ", False),
    ("inspect/root.h", "#endif", "void gh_new_function(void);\n#endif", False)])
def test_what_counts_as_a_change(name, old, new, counts):
    texts = headers()
    assert old in texts[name]
    assert (fingerprint({**texts, name: texts[name].replace(old, new)}) != fingerprint(texts)) == counts
