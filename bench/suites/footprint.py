"""what a process and a thread cost"""

from bench.harness import Bench, Workload
from bench.peers import with_peers
from bench.results import KIB, peak_bytes, printed


def run(bench: Bench) -> None:
    variants = with_peers(bench)
    start = bench.compare([Workload("true", ["/bin/true"])], variants, rounds=10 * bench.rounds)
    bench.table("/bin/true", ["allocator", "peak RSS", "time", "page faults"], [
        [name, f"{start.median('true', name, peak_bytes) / KIB:.0f} KiB",
         f"{start.median('true', name) * 1000:.2f} ms",
         f"{start.median('true', name, lambda sample: sample.page_faults):.0f}"]
        for name in start.variants if start.workloads])
    if start.has("glassheap", "glibc"):
        growth = start.median("true", "glassheap", peak_bytes) - start.median("true", "glibc", peak_bytes)
        bench.target("growth of /bin/true", growth / KIB, 1024, " KiB")

    workload = Workload("idle-threads", [bench.workload_program("idle_threads.c")], same_output=False)
    idle = bench.compare([workload], variants)
    cost = {name: idle.median(workload.name, name, printed) / KIB for name in idle.variants if idle.workloads}
    bench.table("64 threads that each hold one block of each of 16 small sizes",
                ["allocator", "RSS per thread and size"], [[name, f"{cost[name]:.2f} KiB"] for name in cost])
    if "glassheap" in cost:
        bench.target("a thread's cost for each small class", cost["glassheap"], 6, " KiB")
