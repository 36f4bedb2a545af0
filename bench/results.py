"""What a comparison measured, and the ratios that follow from it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import geometric_mean, median

KIB = 1 << 10
MIB = 1 << 20


@dataclass(frozen=True)
class Sample:
    """One run. `seconds` is wall time, or CPU time under --cpu-time and side by side."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int
    page_faults: int
    sleeps: int
    output: str


Metric = Callable[[Sample], float]


def seconds(sample: Sample) -> float:
    return sample.seconds


def peak_bytes(sample: Sample) -> float:
    return sample.peak_bytes


def printed(sample: Sample, index: int = 0) -> float:
    """A figure from a workload that measures itself."""
    return float(sample.output.split()[index])


@dataclass(frozen=True)
class Ratio:
    """The median of the rounds' ratios, and their range."""

    median: float
    low: float
    high: float

    @staticmethod
    def of(rounds: list[float]) -> "Ratio":
        return Ratio(median(rounds), min(rounds), max(rounds))

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.median:.2f}"
        return f"{self.median:.2f} ({self.low:.2f}–{self.high:.2f})"


@dataclass
class Results:
    """samples[workload, variant] has one sample a round. The lists name what ran, after the filters."""

    workloads: list[str]
    variants: list[str]
    samples: dict[tuple[str, str], list[Sample]]

    def has(self, *variants: str) -> bool:
        return bool(self.workloads) and all(variant in self.variants for variant in variants)

    def median(self, workload: str, variant: str, metric: Metric = seconds) -> float:
        return median(map(metric, self.samples[workload, variant]))

    def highest(self, workload: str, variant: str, metric: Metric) -> float:
        return max(map(metric, self.samples[workload, variant]))

    def spread(self, workload: str, variant: str, metric: Metric, unit: float = 1, digits: int = 2) -> str:
        """The median of the rounds, with the lowest and highest."""
        values = [metric(sample) / unit for sample in self.samples[workload, variant]]
        extremes = f" ({min(values):.{digits}f}–{max(values):.{digits}f})" if len(values) > 1 else ""
        return f"{median(values):.{digits}f}{extremes}"

    def ratio(self, workload: str, variant: str, baseline: str, metric: Metric = seconds) -> Ratio:
        """Each run is set against the baseline's run of the same round, if any, so that drift cancels."""
        pairs = zip(self.samples[workload, variant], self.samples[workload, baseline])
        return Ratio.of([metric(ours) / metric(theirs) for ours, theirs in pairs])

    def first_lag(self, workload: str, variant: str) -> float:
        """The variant's time in the first round, as a multiple of that round's shortest."""
        times = {name: self.samples[workload, name][0].seconds for name in self.variants}
        return times[variant] / max(min(times.values()), 1e-6)

    def mean(self, variant: str, baseline: str, metric: Metric = seconds,
             workloads: Iterable[str] | None = None) -> float:
        """The geometric mean of the workloads' ratios."""
        return geometric_mean(self.ratio(workload, variant, baseline, metric).median
                              for workload in (self.workloads if workloads is None else workloads))

    def worst(self, variant: str, baseline: str) -> tuple[float, str]:
        """The highest ratio of times, and its workload."""
        return max((self.ratio(name, variant, baseline).median, name) for name in self.workloads)

    def fastest(self, workload: str, variant: str, peers: Iterable[str]) -> tuple[float, str]:
        """The highest ratio of the variant's time to a peer's, and that peer."""
        return max((self.ratio(workload, variant, peer).median, peer) for peer in peers)
