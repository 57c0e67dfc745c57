"""Joins of many tables give PostgreSQL's answer in whichever order the optimizer puts them."""

from pathlib import Path
from random import Random

import pytest

from lakebench.server import Connection, Server

TABLES = {"tiny": 3, "small": 9, "medium": 24, "large": 60}
KEYS = ("a", "b", "c")
KINDS = ("INNER",) * 6 + ("LEFT",) * 3 + ("RIGHT", "FULL")


class Joins:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.count = 0

    def query(self) -> str:
        source, names = self.tree(self.random.randint(3, 7))
        tests = [self.test(names) for _ in range(self.random.randint(0, 2))]
        tests += [self.exists(names) for _ in range(self.random.randint(0, 2))]
        sums = ", ".join(f"count({name}.id), sum({name}.id * {names[0]}.id)" for name in names)
        return f"SELECT count(*), {sums} FROM {source} WHERE {' AND '.join(tests) or 'true'}"

    def tree(self, size: int) -> tuple[str, list[str]]:
        if size == 1:
            return self.relation()
        split = self.random.randint(1, size - 1)
        (left, before), (right, after) = self.tree(split), self.tree(size - split)
        on = [f"{self.key(before)} = {self.key(after)}" for _ in range(self.random.choice((1, 1, 1, 2)))]
        if self.random.random() < 0.3:
            on.append(self.test(before + after))
        return f"({left} {self.random.choice(KINDS)} JOIN {right} ON {' AND '.join(on)})", before + after

    def relation(self) -> tuple[str, list[str]]:
        self.count += 1
        name, table = f"r{self.count}", self.random.choice(list(TABLES))
        other = self.random.choice(list(TABLES))
        source = self.random.choice(
            [table] * 6
            + [
                f"(SELECT min(id) id, a, count(*) b, max(c) c, max(tag) tag FROM {table} GROUP BY a)",
                f"(SELECT x.id, y.b AS a, x.b, y.c, x.tag FROM {table} x LEFT JOIN {other} y ON x.a = y.id)",
                f"(SELECT * FROM {table} UNION ALL SELECT * FROM {other})",
                f"(SELECT * FROM {table} ORDER BY id LIMIT 8)",
            ]
        )
        return f"{source} AS {name}", [name]

    def key(self, names: list[str]) -> str:
        first, second = (f"{self.random.choice(names)}.{self.random.choice(KEYS)}" for _ in range(2))
        return self.random.choice([first] * 12 + [f"{first} + 1", f"coalesce({first}, {second})"])

    def test(self, names: list[str]) -> str:
        first, second, number = self.key(names), self.key(names), self.random.randint(0, 7)
        return self.random.choice(
            [
                f"{first} >= {number}",
                f"{first} <> {second}",
                f"({first} IS NULL OR {second} < {number})",
                f"{first} NOT IN ({number}, 1, 9, 11)",
                f"{self.random.choice(names)}.tag LIKE '%g%{number % 3}%'",
            ]
        )

    def exists(self, names: list[str]) -> str:
        source, inner = self.relation()
        on = f"{self.key(inner)} = {self.key(names)} AND {self.test(inner + names)}"
        return f"{self.random.choice(('', 'NOT '))}EXISTS (SELECT 1 FROM {source} WHERE {on})"


def rows(random: Random, count: int) -> str:
    def key() -> object:
        return random.choice(["NULL", *range(8)])

    tags = ("NULL", "'tag 0'", "'tag 1'", "'a longer tag, no. 2'")
    return ", ".join(f"({row}, {key()}, {key()}, {key()}, {random.choice(tags)})" for row in range(count))


@pytest.mark.timeout(0)
def test_agrees_with_postgres(
    request: pytest.FixtureRequest, binary: Path, tmp_path: Path, postgres: Connection, table: str
) -> None:
    random = Random(request.config.getoption("seed"))
    setup = [f"CREATE SCHEMA {table}", f"SET search_path = {table}"]
    for name, count in TABLES.items():
        setup.append(f"CREATE TABLE {name} (id integer, a integer, b bigint, c smallint, tag text)")
        setup.append(f"INSERT INTO {name} VALUES {rows(random, count)}")
    # Joins of small tables are otherwise left as they are written.
    with (
        Server(binary, tmp_path / "server", tmp_path, LAKEWIRE_SERIAL_ROWS="0") as server,
        server.connect() as db,
    ):
        for statement in setup:
            db.execute(statement)
            postgres.execute(statement)
        for _ in range(request.config.getoption("queries") // 10):
            query = Joins(random).query()
            assert db.execute(query).fetchall() == postgres.execute(query).fetchall(), query
