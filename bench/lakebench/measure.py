"""What a workload reports, and how it is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Timing:
    seconds: float
    output_bytes: int | None = None
    # Seconds for each query of a workload that has several.
    parts: dict[str, float] = field(default_factory=dict)

    @classmethod
    def geometric_mean(cls, parts: dict[str, float]) -> "Timing":
        return cls(statistics.geometric_mean(parts.values()), parts=parts)


@dataclass
class Peer:
    name: str
    timing: Timing
    # The least ratio of the peer's time to Lakewire's that meets the target.
    target: float


@dataclass
class Memory:
    added_bytes: int
    target_bytes: int


@dataclass
class Result:
    workload: str
    lakewire: Timing
    peak_rss: int | None
    peers: list[Peer]
    # For a workload whose target is in memory, not in time.
    memory: Memory | None = None


def seconds(action: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    # Held so that freeing a large result is not timed.
    _result = action(*args)
    return time.perf_counter() - start


def median_seconds(
    runs: int, action: Callable[[], object], before: Callable[[], object] | None = None
) -> float:
    """`before` prepares each run and is not timed."""
    samples = []
    for _ in range(runs):
        if before:
            before()
        samples.append(seconds(action))
    return statistics.median(samples)
