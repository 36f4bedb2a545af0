"""Three functions keep known amounts: in small objects, in blocks from malloc, and in mappings. It prints them."""

import json
import mmap
import os
import sys


def small_objects(kept):
    for i in range(len(kept)):
        kept[i] = bytes(256 - sys.getsizeof(b""))
    return len(kept) * 256


def blocks(kept):
    for i in range(len(kept)):
        kept[i] = b"x" * (4000 - sys.getsizeof(b"") + i % 2)
    return len(kept) * 4000


def mappings(kept):
    for i in range(len(kept)):
        kept[i] = mmap.mmap(-1, 1 << 20)
    return len(kept) << 20


lists = {small_objects: [None] * 250_000, blocks: [None] * 50_000, mappings: [None] * 40}
expected = {function.__name__: function(kept) for function, kept in lists.items()}
print(json.dumps({"pid": os.getpid(), "expected": expected}), flush=True)
sys.stdin.read()
