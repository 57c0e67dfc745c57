"""Dataflows made of random shapes, and the plain queries that their tables must equal."""

import math
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from flows.shapes import CHAINABLE, FINAL, FULL, SHAPES
from lakebench.server import Connection

CHECK = "v % 4 <> 1"
# Joins multiply rows, so a step that reads sources more often than this feeds no other.
MOST_READS = 3


@dataclass
class Step:
    name: str
    query: str
    is_loaded: bool = True
    is_checked: bool = False
    is_partitioned: bool = False

    @property
    def table(self) -> str:
        return f"gold.{self.name}_table"

    def __str__(self) -> str:
        clauses = {
            f"{self.name} AS ({self.query})": True,
            f"INTO {self.table}": self.is_loaded,
            f"(CONSTRAINT fits CHECK ({CHECK}) ON MISMATCH DROP)": self.is_checked,
            "PARTITIONED BY (g)": self.is_partitioned,
        }
        return " ".join(clause for clause, is_wanted in clauses.items() if is_wanted)


@dataclass
class Dataflow:
    name: str
    steps: list[Step] = field(default_factory=list)

    @property
    def loaded(self) -> list[Step]:
        return [step for step in self.steps if step.is_loaded]

    def __str__(self) -> str:
        return f"CREATE OR REPLACE DATAFLOW {self.name} AS\n  " + ",\n  ".join(map(str, self.steps))

    def afresh(self, step: Step) -> str:
        """A query for the rows of a step's table, if the tables before it are right."""
        earlier = [
            f"{one.name} AS ({f'TABLE {one.table}' if one.is_loaded else one.query})"
            for one in self.steps[: self.steps.index(step)]
        ]
        kept = f"WHERE ({CHECK}) IS NOT FALSE" if step.is_checked else ""
        return f"WITH {', '.join([*earlier, f'result AS ({step.query})'])} SELECT * FROM result {kept}"


def random_dataflows(random: Random, sources: list[str], size: int) -> tuple[Dataflow, Dataflow]:
    """Two dataflows of `size` steps in all. The second reads a table of the first."""
    first, second = Dataflow("first"), Dataflow("second")
    tables: dict[str, int] = {}
    for flow, length in [(first, size - size // 3), (second, size // 3)]:
        results: dict[str, int] = {}
        for position in range(length):
            inputs = dict.fromkeys(sources, 1) | tables | results
            # The first step of each is a plain link, so that there is always a table to read.
            is_link = position == 0
            if is_link:
                inputs = tables or inputs
            is_final = not is_link and random.random() < 0.2
            query, reads = _random_query(random, list(FINAL if is_final else CHAINABLE), inputs, not is_link)
            step = Step(f"{flow.name}{position}", query)
            if not is_final:
                step.is_loaded = is_link or position == length - 1 or random.random() < 0.7
                step.is_checked = step.is_loaded and random.random() < 0.25
                step.is_partitioned = step.is_loaded and random.random() < 0.25
                if reads <= MOST_READS:
                    results[step.name] = reads
                    tables |= {step.table: reads} if step.is_loaded else {}
            flow.steps.append(step)
    return first, second


def _random_query(
    random: Random, shapes: list[str], inputs: dict[str, int], may_nest: bool
) -> tuple[str, int]:
    """A query and how often it reads a source, given how often each of `inputs` does."""
    shape = SHAPES[random.choice(list(FULL) if may_nest and random.random() < 0.1 else shapes)]
    # Later inputs are likelier, which makes for chains.
    a, b = random.choices(list(inputs.items()), weights=range(3, len(inputs) + 3), k=2)
    if may_nest and random.random() < 0.3:
        inner, reads = _random_query(random, list(CHAINABLE), inputs, may_nest=False)
        if reads <= MOST_READS:
            a, b = random.sample([(f"({inner})", reads), b], 2)
    return shape.format(a=a[0], b=b[0]), shape.count("{a}") * a[1] + shape.count("{b}") * b[1]


def bag(db: Connection, query: str) -> Counter[tuple[object, ...]]:
    def comparable(value: object) -> object:
        # The shift keeps short fractions off the edge where rounding would magnify their noise.
        return f"{value + math.pi * 1e-7:.6f}" if isinstance(value, float) else value

    return Counter(tuple(map(comparable, row)) for row in db.execute(query))
