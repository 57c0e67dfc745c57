"""Prints results as text tables."""

from lakebench.measure import Result


def print_summary(results: list[Result]) -> None:
    rows = [["workload", "Lakewire", "peak RSS", "output", "peer", "time", "output", "ratio", "target", ""]]
    for result in results:
        timing = result.lakewire
        ours = [result.workload, _time(timing.seconds), _size(result.peak_rss), _size(timing.output_bytes)]
        for peer in result.peers:
            ratio = peer.timing.seconds / timing.seconds
            theirs = [peer.name, _time(peer.timing.seconds), _size(peer.timing.output_bytes)]
            verdict = "met" if ratio >= peer.target else "MISSED"
            rows.append([*ours, *theirs, f"{ratio:.2f}x", f"{peer.target:.2g}x", verdict])
            ours = [""] * len(ours)
        if memory := result.memory:
            verdict = "met" if memory.added_bytes < memory.target_bytes else "MISSED"
            added = f"adds {_size(memory.added_bytes)}"
            rows.append([*ours, added, "", "", "", _size(memory.target_bytes), verdict])
    _print_table(rows, left={0, 4, 9})
    print("ratio: the peer's median time over Lakewire's; above 1, Lakewire is faster")


def print_parts(result: Result) -> None:
    rows = [[result.workload, "Lakewire", *(cell for peer in result.peers for cell in (peer.name, "ratio"))]]
    for part, ours in result.lakewire.parts.items():
        theirs = [peer.timing.parts[part] for peer in result.peers]
        rows.append([part, _time(ours), *(cell for t in theirs for cell in (_time(t), f"{t / ours:.2f}x"))])
    _print_table(rows, left={0})
    print()


def _print_table(rows: list[list[str]], left: set[int]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(widths[i]) if i in left else cell.rjust(widths[i]) for i, cell in enumerate(row))
        print("  ".join(cells).rstrip())


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def _size(size: int | None) -> str:
    return "" if size is None else f"{size / 2**20:.1f} MiB"
