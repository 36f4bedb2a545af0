"""The allocators that glassheap is measured beside, as Debian and Ubuntu package them."""

import platform

from bench.harness import Bench, Variant

SCUDO = f"/usr/lib/llvm-19/lib/clang/19/lib/linux/libclang_rt.scudo_standalone-{platform.machine()}.so"

# glibc is preloaded like the others, because Debian links some programs, such as Redis, with jemalloc.
GLIBC = Variant("glibc", "libc.so.6")
PEERS = [
    GLIBC,
    Variant("mimalloc", "libmimalloc.so.2"),
    Variant("jemalloc", "libjemalloc.so.2"),
    Variant("tcmalloc", "libtcmalloc_minimal.so.4"),
    Variant("scudo", SCUDO),
]
# The library's own columns, and their options.
OURS = {"glassheap": "", "strict": "hardening=strict", "unsampled": "sample_bytes=0",
        "small-pages": "huge_pages=0"}


def peers(bench: Bench) -> list[Variant]:
    return [*PEERS, *bench.more_peers]


def ours(bench: Bench, *names: str) -> list[Variant]:
    return [bench.ours(name, OURS[name]) for name in names]


def with_peers(bench: Bench) -> list[Variant]:
    return ours(bench, "glassheap", "strict") + peers(bench)
