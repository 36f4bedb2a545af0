"""the report page for a recording with 50,000 sites, in headless Chromium"""

import json
import subprocess
import sys
import time
from statistics import median

from bench.harness import ROOT, Bench


def run(bench: Bench) -> None:
    if not bench.wants("many-sites"):
        return
    program = bench.compile(ROOT / "tests/web/many_sites.c", "-O0")
    recording, page = bench.scratch / "many-sites.ghr", bench.scratch / "many-sites.html"
    subprocess.run([bench.glassheap, "run", "-o", recording, "--sample-bytes", "1", "--", program],
                   capture_output=True, check=True)
    start = time.monotonic()
    subprocess.run([bench.glassheap, "report", recording, "--html", page], capture_output=True, check=True)
    bench.target("time to write the page", time.monotonic() - start, 3, " s")

    subprocess.run(["cmake", "--build", bench.build, "--target", "web_tools"], stdout=sys.stderr, check=True)
    opened = subprocess.run(["npm", "run", "--silent", "bench", "--", page, str(bench.rounds)],
                            cwd=ROOT / "web", stdout=subprocess.PIPE, check=True)
    seconds = [milliseconds / 1000 for milliseconds in json.loads(opened.stdout)]
    bench.target("size of the page", page.stat().st_size / 1e6, 10, " MB")
    bench.target(f"time until it is drawn (median of {min(seconds):.2f} to {max(seconds):.2f} s)",
                 median(seconds), 2, " s")
