"""Generated SQL as a tree that knows how to get smaller."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Sql:
    parts: tuple["Sql | str", ...]
    # What may stand in its place and leave the query deterministic.
    simpler: tuple["Sql | str", ...] = ()

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


def sql(template: str, *parts: Sql | str) -> Sql:
    """Fills each `{}` of the template."""
    first, *rest = template.split("{}")
    return Sql((first, *(piece for pair in zip(parts, rest, strict=True) for piece in pair)))


def listed(items: Iterable[Sql | str], separator: str = ", ") -> Sql:
    return Sql(tuple(piece for item in items for piece in (separator, item))[1:])


def optional(template: str, *parts: Sql | str) -> Sql:
    return Sql((sql(template, *parts),), ("",))


def shrink(query: Sql, fails: Callable[[str], bool]) -> Sql:
    """A query that still fails, and no longer would after any one step of simplifying."""
    while True:
        length = len(str(query))
        shorter = sorted((each for each in _variants(query) if len(str(each)) < length), key=_length)
        found = next((each for each in shorter if fails(str(each))), None)
        if found is None:
            return query
        query = found


def _length(query: Sql) -> int:
    return len(str(query))


def _variants(node: Sql) -> Iterator[Sql]:
    yield from (Sql((simpler,)) for simpler in node.simpler)
    for place, part in enumerate(node.parts):
        if isinstance(part, Sql):
            for variant in _variants(part):
                yield replace(node, parts=(*node.parts[:place], variant, *node.parts[place + 1 :]))
