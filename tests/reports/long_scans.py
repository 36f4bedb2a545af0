"""A scan at a mark does not depend on where the waiting thread happens to be stopped."""

from concurrent.futures import ThreadPoolExecutor


def test_each_of_many_runs_loses_the_same(cli, program):
    def lost_bytes(run):
        name = f"{run}.ghr"
        cli.call("run", "-o", name, "--sample-bytes", 1, "--leaks", "--", program("reports_losses"),
                 "lose", "lose", "spike")
        return cli.json("report", name)["leaks"]["lost_bytes"]

    # On two busy cores, about one thread in fifty is stopped inside the kernel's clock.
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lost_bytes, range(300))) == {400000}
