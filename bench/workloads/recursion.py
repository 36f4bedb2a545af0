"""Recurses across the end of Python's own stack, which from 3.11 maps and unmaps a piece each time."""


def depth_of(levels: int) -> int:
    return 0 if levels == 0 else 1 + depth_of(levels - 1)


print(sum(depth_of(400) for _ in range(10_000)))
