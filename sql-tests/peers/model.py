"""Makes random statements for one table, and works out what each must do to its rows."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from readers import Row

# Few keys, so that statements often meet the same rows.
KEYS = range(30)
REGIONS = ("north", "south east", "a/b", None)

Rows = dict[int, tuple[str | None, int | None]]
Predicate = Callable[[int, str | None, int | None], bool]


@dataclass
class Step:
    sql: str
    # The count in the command tag, for statements that have one.
    count: int | None = None
    # The SQLSTATE, for a statement that must fail.
    error: str | None = None


class Model:
    """The table is `(id int PRIMARY KEY, region text, <amount> bigint)`."""

    def __init__(self, table: str, amount: str, seed: str) -> None:
        self.table = table
        self.amount = amount
        self.random = random.Random(seed)
        self.rows: Rows = {}
        # The rows at BEGIN, then at each open savepoint.
        self.saved: list[Rows] = []
        self.aborted = False

    def visible(self) -> list[Row]:
        return _flat(self.rows)

    def committed(self) -> list[Row]:
        return _flat(self.saved[0] if self.saved else self.rows)

    def step(self) -> Step:
        endings = [self.commit, self.rollback]
        to_savepoint = [self.rollback_to] * 2 if len(self.saved) > 1 else []
        if self.aborted:
            return self.random.choice(endings + to_savepoint)()
        choices = [self.insert, self.upsert, self.update, self.merge] * 3 + [self.delete] * 2
        choices.append(self.random.choice([self.truncate, self.insert_duplicate]))
        if self.saved:
            choices += [
                *endings,
                self.commit,
                self.savepoint,
                self.savepoint,
                self.savepoint,
                *to_savepoint * 2,
            ]
            choices += [self.release] if to_savepoint else []
        else:
            choices += [self.begin] * 3 + [self.optimize] * 2
        return self.random.choice(choices)()

    def insert(self) -> Step:
        free = [key for key in KEYS if key not in self.rows]
        if not free:
            return self.delete()
        new = self._new_rows(free)
        self.rows |= new
        return Step(f"INSERT INTO {self.table} VALUES {_values(new)}", len(new))

    def insert_duplicate(self) -> Step:
        if not self.rows:
            return self.insert()
        new = self._new_rows(KEYS) | self._new_rows(self.rows)
        self.aborted = bool(self.saved)
        return Step(f"INSERT INTO {self.table} VALUES {_values(new)}", error="23505")

    def upsert(self) -> Step:
        new = self._new_rows(KEYS)
        if self.random.random() < 0.3:
            action = "NOTHING"
            changed = {key: row for key, row in new.items() if key not in self.rows}
        else:
            action = f"UPDATE SET {self.amount} = excluded.{self.amount}"
            changed = {key: (self.rows.get(key, row)[0], row[1]) for key, row in new.items()}
        self.rows |= changed
        return Step(
            f"INSERT INTO {self.table} VALUES {_values(new)} ON CONFLICT (id) DO {action}", len(changed)
        )

    def update(self) -> Step:
        condition, matched = self._filter()
        if self.random.random() < 0.5:
            region = self.random.choice(REGIONS)
            assignment = f"region = {_literal(region)}"
            self.rows |= {key: (region, amount) for key, (_, amount) in matched.items()}
        else:
            assignment = f"{self.amount} = {self.amount} + id"
            self.rows |= {
                key: (r, None if amount is None else amount + key) for key, (r, amount) in matched.items()
            }
        return Step(f"UPDATE {self.table} SET {assignment} WHERE {condition}", len(matched))

    def delete(self) -> Step:
        condition, matched = self._filter()
        self.rows = {key: row for key, row in self.rows.items() if key not in matched}
        return Step(f"DELETE FROM {self.table} WHERE {condition}", len(matched))

    def merge(self) -> Step:
        source = self._new_rows(KEYS)
        sql = (
            f"MERGE INTO {self.table} t USING (VALUES {_values(source, typed=True)})"
            " AS s (id, region, amount) ON t.id = s.id WHEN MATCHED AND s.amount < 25 THEN DELETE"
            f" WHEN MATCHED THEN UPDATE SET region = s.region, {self.amount} = s.amount"
            " WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.region, s.amount)"
        )
        gone = {
            key
            for key, (_, amount) in source.items()
            if key in self.rows and amount is not None and amount < 25
        }
        if self.random.random() < 0.3:
            sql += " WHEN NOT MATCHED BY SOURCE AND t.region = 'north' THEN DELETE"
            gone |= {key for key, (region, _) in self.rows.items() if key not in source and region == "north"}
        self.rows = {key: row for key, row in (self.rows | source).items() if key not in gone}
        return Step(sql, len(gone | source.keys()))

    def truncate(self) -> Step:
        self.rows = {}
        return Step(f"TRUNCATE {self.table}")

    def optimize(self) -> Step:
        return Step(f"OPTIMIZE {self.table}{self.random.choice(['', ' ZORDER BY (id)'])}")

    def begin(self) -> Step:
        self.saved = [dict(self.rows)]
        return Step("BEGIN")

    def commit(self) -> Step:
        if self.aborted:
            self.rollback()
        self.saved = []
        return Step("COMMIT")

    def rollback(self) -> Step:
        self.rows, self.saved, self.aborted = self.saved[0], [], False
        return Step("ROLLBACK")

    def savepoint(self) -> Step:
        self.saved.append(dict(self.rows))
        return Step(f"SAVEPOINT s{len(self.saved) - 1}")

    def rollback_to(self) -> Step:
        depth = self.random.randrange(1, len(self.saved))
        self.rows, self.saved, self.aborted = dict(self.saved[depth]), self.saved[: depth + 1], False
        return Step(f"ROLLBACK TO SAVEPOINT s{depth}")

    def release(self) -> Step:
        depth = self.random.randrange(1, len(self.saved))
        del self.saved[depth:]
        return Step(f"RELEASE SAVEPOINT s{depth}")

    def _new_rows(self, candidates: Iterable[int]) -> Rows:
        keys = list(candidates)
        chosen = self.random.sample(keys, min(len(keys), self.random.randint(1, 8)))
        amounts = [*range(0, 100, 10), None]
        return {key: (self.random.choice(REGIONS), self.random.choice(amounts)) for key in chosen}

    def _filter(self) -> tuple[str, Rows]:
        n = self.random.choice(KEYS)
        conditions: list[tuple[str, Predicate]] = [
            (f"id = {n}", lambda key, _r, _a: key == n),
            (f"id BETWEEN {n} AND {n + 6}", lambda key, _r, _a: n <= key <= n + 6),
            (f"id % 3 = {n % 3}", lambda key, _r, _a: key % 3 == n % 3),
            ("region IS NULL", lambda _k, region, _a: region is None),
            (f"region = 'a/b' OR id = {n}", lambda key, region, _a: region == "a/b" or key == n),
            # For these two a null is neither true nor false, and its row must stay as it is.
            ("region <> 'north'", lambda _k, region, _a: region not in ("north", None)),
            (f"NOT ({self.amount} > {n * 2})", lambda _k, _r, amount: amount is not None and amount <= n * 2),
        ]
        sql, holds = self.random.choice(conditions)
        return sql, {key: row for key, row in self.rows.items() if holds(key, *row)}


def _flat(rows: Rows) -> list[Row]:
    return [(key, *row) for key, row in sorted(rows.items())]


def _literal(value: str | int | None) -> str:
    return "NULL" if value is None else repr(value)


def _values(rows: Rows, typed: bool = False) -> str:
    """`typed` is for a list with no target column to give its nulls a type."""
    row = "({}, {}::text, {}::bigint)" if typed else "({}, {}, {})"
    return ", ".join(row.format(*map(_literal, values)) for values in _flat(rows))
