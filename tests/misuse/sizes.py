"""Sizes on each of the heap's paths, both round and odd."""

MIB = 1 << 20
SMALL = [1, 24, 64, 1000, 4096, 20000]
MIDDLE = [65536, 100001, MIB, 3 * MIB]
LARGE = [8 * MIB, 8 * MIB + 5, 300 * MIB]
ALL = SMALL + MIDDLE + LARGE
