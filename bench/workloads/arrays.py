"""Serves requests under 30 layers of calls, as in a web framework. Each makes arrays of 16 to 160 KB."""

import importlib
from collections.abc import Callable

numpy = importlib.import_module("numpy")


def predict(key: int) -> float:
    features = numpy.full(2000 * (1 + key % 10), float(key))
    return float(numpy.sqrt(features * features + 1).sum())


def layer(number: int, inner: Callable[[int], float]) -> Callable[[int], float]:
    def handle(key: int) -> float:
        return inner(key) + 1
    handle.__code__ = handle.__code__.replace(co_name=f"handle_{number}")  # so that no two frames are alike
    return handle


serve: Callable[[int], float] = predict
for depth in range(30):
    serve = layer(depth, serve)
print(round(sum(map(serve, range(15_000)))))
