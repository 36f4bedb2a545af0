"""Three functions keep known amounts: in small objects, in blocks from malloc, and in mappings. It prints
them, and waits for the end of its input."""

import ctypes
import json
import mmap
import os
import sys


def small_objects(kept: list[object]) -> int:
    for i in range(len(kept)):
        kept[i] = bytes(256 - sys.getsizeof(b""))
    return len(kept) * 256


def blocks(kept: list[object]) -> int:
    for i in range(len(kept)):
        kept[i] = b"x" * (4000 - sys.getsizeof(b""))
    return len(kept) * 4000


def mappings(kept: list[object]) -> int:
    for i in range(len(kept)):
        kept[i] = mmap.mmap(-1, 1 << 20)
    return len(kept) << 20


lists = {function: list[object]([None] * count)
         for function, count in [(small_objects, 250_000), (blocks, 50_000), (mappings, 40)]}
expected = {function.__name__: function(kept) for function, kept in lists.items()}
if hasattr(ctypes.CDLL(None), "glassheap_mark"):
    ctypes.CDLL(None).glassheap_mark(b"kept")
print(json.dumps({"pid": os.getpid(), "expected": expected}), flush=True)
sys.stdin.read()
