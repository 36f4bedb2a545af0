"""Usage: service.py numpy|objects|lxml SECONDS
Each request calls four functions, and the one that the argument picks keeps what it makes."""

import functools
import json
import socket
import sys
import time

import numpy
from lxml import etree

LEAK, SECONDS = sys.argv[1], float(sys.argv[2])
seen = []
# On a loaded machine it never gets to sleep, and without a socket it would then count as a batch job.
connection = socket.socketpair()


@functools.lru_cache(maxsize=200)
def bounded(key):
    return numpy.full(2000, float(key))


def features(key):
    return numpy.full(2000, float(key))  # numpy


def profile(key):
    return json.loads(json.dumps({"id": key, "tags": [f"t{key}-{i}" for i in range(200)]}))  # objects


def parse(key):
    return etree.fromstring("<r>" + "".join(f"<i n='{i}'>x{key}</i>" for i in range(40)) + "</r>")  # lxml


began = time.monotonic()
for key in range(int(SECONDS * 600)):
    bounded(key)
    seen.append({"numpy": features(key), "objects": profile(key), "lxml": parse(key)}[LEAK])
    time.sleep(max(0.0, began + key / 600 - time.monotonic()))
