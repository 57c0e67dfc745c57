"""Prints results as Markdown, aligned so that it reads well in a terminal too."""

from collections.abc import Iterator

from lakebench.measure import Result, Timing

WORST_SHOWN = 5
HEADINGS = ["Workload", "Lakewire", "Peak memory", "Peer", "Peer's time", "Ratio", "Target"]


def print_summary(results: list[Result]) -> None:
    """Workloads that write files have a table of their own, with the sizes."""
    for writes, headings in [(False, HEADINGS), (True, [*HEADINGS, "Output", "Peer's output"])]:
        chosen = [result for result in results if (result.lakewire.output_bytes is not None) == writes]
        if chosen:
            _print_table(headings, [row[: len(headings)] for result in chosen for row in _rows(result)])
    print("A ratio is the peer's median time over Lakewire's: above 1, Lakewire is faster.\n")
    for result in results:
        for note in _notes(result):
            print(f"- {result.title}: {note}")


def print_parts(result: Result) -> None:
    headings = [result.title, "Lakewire", *(cell for peer in result.peers for cell in (peer.name, "Ratio"))]
    rows = []
    for part, ours in result.lakewire.parts.items():
        theirs = [peer.timing.parts[part] for peer in result.peers]
        rows.append([part, _time(ours), *(cell for t in theirs for cell in (_time(t), f"{t / ours:.2f}"))])
    _print_table(headings, rows)


def _rows(result: Result) -> Iterator[list[str]]:
    """One for each peer. Only the first has Lakewire's figures."""
    ours = [result.title, _timing(result.lakewire), _size(result.peak_rss)]
    output = _size(result.lakewire.output_bytes)
    for peer in result.peers:
        ratio = result.ratio(peer)
        target = "" if peer.target is None else _verdict(f"{peer.target:.2g}", ratio >= peer.target)
        theirs = [peer.name, _timing(peer.timing), f"{ratio:.2f}", target]
        yield [*ours, *theirs, output, _size(peer.timing.output_bytes)]
        ours, output = [""] * len(ours), ""
    if not result.peers:
        target = ""
        if memory := result.memory:
            ours[2] += f", adds {_size(memory.added_bytes)}"
            target = _verdict(f"adds under {_size(memory.target_bytes)}", memory.is_met)
        yield [*ours, "", "", "", target, output, ""]


def _notes(result: Result) -> Iterator[str]:
    yield from result.notes
    for peer in result.peers:
        if worst := result.part_ratios(peer)[:WORST_SHOWN]:
            yield f"worst beside {peer.name}: " + ", ".join(f"{name} {ratio:.2f}" for ratio, name in worst)


def _print_table(headings: list[str], rows: list[list[str]]) -> None:
    widths = [max(3, *map(len, column)) for column in zip(headings, *rows, strict=True)]
    for row in [headings, ["-" * width for width in widths], *rows]:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")
    print()


def _verdict(target: str, is_met: bool) -> str:
    return target if is_met else f"{target}, missed"


def _timing(timing: Timing) -> str:
    if timing.p99_seconds is None:
        return _time(timing.seconds)
    return f"{1 / timing.seconds:.1f}/s, p99 {_time(timing.p99_seconds)}"


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def _size(size: int | None) -> str:
    if size is None:
        return ""
    mib = size / 2**20
    return f"{mib / 1024:.1f} GiB" if mib >= 999.5 else f"{mib:.3g} MiB"
