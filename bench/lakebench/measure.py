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
    # With many clients, `seconds` is the inverse of the throughput, and this the 99th percentile of a wait.
    p99_seconds: float | None = None

    @classmethod
    def geometric_mean(cls, parts: dict[str, float]) -> "Timing":
        return cls(statistics.geometric_mean(parts.values()), parts=parts)


@dataclass
class Peer:
    name: str
    timing: Timing
    # The least ratio of the peer's time to Lakewire's that meets the target.
    target: float | None


@dataclass
class Memory:
    added_bytes: int
    target_bytes: int

    @property
    def is_met(self) -> bool:
        return self.added_bytes < self.target_bytes


@dataclass
class Result:
    workload: str
    lakewire: Timing
    peak_rss: int | None
    peers: list[Peer]
    # For a workload whose target is in memory, not in time.
    memory: Memory | None = None
    notes: list[str] = field(default_factory=list)
    # Set by the run.
    scale: float = 1.0
    runs: int = 0

    @property
    def title(self) -> str:
        return self.workload if self.scale == 1 else f"{self.workload}, scale {self.scale:g}"

    def ratio(self, peer: Peer) -> float:
        return peer.timing.seconds / self.lakewire.seconds

    def part_ratios(self, peer: Peer) -> list[tuple[float, str]]:
        """The worst comes first."""
        return sorted((peer.timing.parts[name] / ours, name) for name, ours in self.lakewire.parts.items())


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
