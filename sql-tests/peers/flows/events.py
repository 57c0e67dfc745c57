"""Random changes to keyed rows, and the table that MERGE ON must make of them, whatever their order."""

from collections import Counter, defaultdict
from random import Random
from typing import NamedTuple


class Event(NamedTuple):
    shop: str | None
    item: int | None
    seq: int | None
    price: int | None
    op: str


def random_events(random: Random, size: int) -> list[Event]:
    """Some come twice, but no two that differ share a key and a place in the sequence."""
    by_place = {}
    for _ in range(size):
        key = random.choice(["a", "b", None]), random.choice([1, 2, None])
        seq = None if random.random() < 0.05 else random.randrange(size)
        op = "delete" if random.random() < 0.25 else "set"
        by_place[key, seq] = Event(*key, seq, random.choice([1, 2, None]), op)
    events = list(by_place.values())
    return events + random.sample(events, len(events) // 4)


def current_rows(events: list[Event]) -> Counter[tuple[object, ...]]:
    return Counter(story[-1] for story in _stories(events) if story[-1].op == "set")


def history_rows(events: list[Event]) -> Counter[tuple[object, ...]]:
    """Each row is followed by its valid_from and valid_to."""
    rows: Counter[tuple[object, ...]] = Counter()
    for story in _stories(events):
        changes = [
            event
            for before, event in zip([None, *story], story, strict=False)
            if before is None or (before.price, before.op) != (event.price, event.op)
        ]
        ends = [*(event.seq for event in changes[1:]), None]
        rows.update(
            (*event, event.seq, end) for event, end in zip(changes, ends, strict=True) if event.op == "set"
        )
    return rows


def _stories(events: list[Event]) -> list[list[Event]]:
    """The events of each key, in sequence."""
    by_key = defaultdict(list)
    for event in sorted(set(events), key=lambda event: -1 if event.seq is None else event.seq):
        by_key[event.shop, event.item].append(event)
    return list(by_key.values())
