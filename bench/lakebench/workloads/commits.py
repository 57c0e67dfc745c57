"""A one-row INSERT near a table's 10,000th commit (fewer below scale 1), beside one near its 100th."""

import statistics
from collections.abc import Iterator

from lakebench import answers
from lakebench.context import Bench
from lakebench.measure import Peer, Result, Timing, seconds

WINDOW = 100
# The target is no slowing; this leaves room for the noise in syncing a disk.
TARGET = 0.8


def run(bench: Bench) -> Iterator[Result]:
    late = max(300, int(10_000 * min(bench.data.scale, 1)))
    count = late + WINDOW // 2
    with bench.lakewire() as db:
        db.execute("CREATE OR REPLACE TABLE events (id bigint, note text)")
        samples = [seconds(db.execute, f"INSERT INTO events VALUES ({n}, 'event {n}')") for n in range(count)]
        rss = bench.server.peak_rss()
        stored = db.execute("SELECT id, note FROM events").fetchall()
    answers.check("commits", stored, [(n, f"event {n}") for n in range(count)])

    early, last = (samples[commit - WINDOW // 2 : commit + WINDOW // 2] for commit in (100, late))
    # The median hides checkpoints, which the slowest shows.
    note = f"the slowest of {WINDOW} took {max(last) * 1000:.0f} ms, and {max(early) * 1000:.0f} ms early on"
    peer = Peer("Lakewire, commit 100", Timing(statistics.median(early)), TARGET)
    yield Result(f"commit {late:,}", Timing(statistics.median(last)), rss, [peer], notes=[note])
