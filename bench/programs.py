"""Real programs as workloads, for any suite. Each takes about a second or less."""

import socket
import subprocess
import threading
import time

from bench.harness import WORKLOADS, BenchError, Workload


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def redis() -> Workload:
    ports: dict[int, str] = {}  # for each thread of the harness, which may run two servers at once

    def own_port() -> str:
        return ports.setdefault(threading.get_ident(), str(free_port()))

    def load() -> None:
        port = own_port()
        address = ["-h", "127.0.0.1", "-p", port]
        deadline = time.monotonic() + 30
        while subprocess.run(["redis-cli", *address, "ping"], capture_output=True).returncode:
            if time.monotonic() > deadline:
                raise BenchError(f"redis-server did not come up on port {port}")
            time.sleep(0.002)
        subprocess.run(["redis-benchmark", *address, "-q", "-n", "30000", "-r", "1000000", "-d", "200",
                        "-P", "64", "-c", "8", "-t", "set,get,lpush,sadd,hset,zadd,lpop"],
                       check=True, capture_output=True, timeout=300)
        subprocess.run(["redis-cli", *address, "flushall"], check=True, capture_output=True)
        subprocess.run(["redis-cli", *address, "shutdown", "nosave"], check=True)

    return Workload("redis",
                    lambda _: ["redis-server", "--bind", "127.0.0.1", "--port", own_port(), "--save", ""],
                    same_output=False, client=load)


def real_programs() -> list[Workload]:
    return [
        Workload("python", ["/usr/bin/python3", WORKLOADS / "documents.py"],
                 {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"}),
        Workload("perl", ["perl", WORKLOADS / "words.pl"], {"PERL_HASH_SEED": "0"}),
        Workload("lua", ["lua5.4", WORKLOADS / "trees.lua"]),
        Workload("sqlite", ["sqlite3", ":memory:", f".read '{WORKLOADS / 'orders.sql'}'"]),
        Workload("clang", ["clang++-19", "-O1", "-S", "-o", "-", WORKLOADS / "unit.cc"]),
        Workload("z3", ["z3", WORKLOADS / "factors.smt2"]),
        redis(),
    ]
