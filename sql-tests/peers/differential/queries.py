"""Random queries, each with exactly one right answer."""

from dataclasses import dataclass, replace
from itertools import count
from random import Random

from .calls import DIRECTIONS, Calls
from .expressions import NUMERIC, Scope, Term
from .syntax import Sql, listed, optional, sql
from .tables import COLUMNS, ROW_COUNTS, literal

SET_OPERATORS = [f"{name}{every}" for name in ["UNION", "INTERSECT", "EXCEPT"] for every in ["", " ALL"]]


@dataclass(frozen=True)
class Source:
    text: Sql
    columns: list[Term]
    # Rows that agree in these columns agree in all.
    identity: list[str]


class Queries(Calls):
    def __init__(self, random: Random) -> None:
        super().__init__(random)
        self.numbers = count(1)

    def statement(self) -> tuple[Sql, bool]:
        """A query, and whether the order of its rows is fixed."""
        types = [self.any_type() for _ in range(self.random.randint(1, 3))]
        if self.chance(0.05):
            source = self.source(Scope())
            scope = Scope(source.columns)
            if self.chance(0.5):
                return sql("SELECT {} FROM {}", self.inexact(scope), source.text), False
            dividend, divisor = self.expr(NUMERIC, scope), self.expr("smallint", scope)
            return sql("SELECT {} / nullif({}, 0) FROM {}", dividend, divisor, source.text), False
        if self.chance(0.25):
            return sql("{}{}{}", self.body(types, Scope()), self.order(types), self.limit()), True
        return self.body(types, Scope()), False

    def query(self, types: list[str], scope: Scope, single_row: bool = False) -> Sql:
        if single_row and self.chance(0.5):
            return self.select(types, scope, total=True)
        body = self.body(types, scope)
        if single_row:
            return sql("{}{} LIMIT 1", body, self.order(types))
        return sql(
            "{}{}", body, optional("{}{}", self.order(types), self.limit()) if self.chance(0.2) else ""
        )

    def order(self, types: list[str]) -> str:
        places = self.random.sample(range(1, len(types) + 1), len(types))
        return " ORDER BY " + ", ".join(f"{place}{self.random.choice(DIRECTIONS)}" for place in places)

    def limit(self) -> Sql:
        limits = ["", " LIMIT 0", " LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1", " OFFSET 2"]
        return optional(self.random.choice([*limits, " FETCH FIRST 2 ROWS WITH TIES"]))

    def body(self, types: list[str], scope: Scope) -> Sql:
        if not self.may_nest(0.12):
            return self.select(types, scope)
        left, right = (sql("({})", self.query(types, scope)) for _ in range(2))
        if self.chance(0.5):
            left = sql("SELECT * FROM {} AS {}", left, self.alias())
        both = sql("{} {} {}", left, self.random.choice(SET_OPERATORS), right)
        return Sql((both,), (sql("{} UNION ALL {}", left, right),))

    def select(self, types: list[str], around: Scope, total: bool = False) -> Sql:
        source = self.source(around)
        scope = replace(around, columns=source.columns)
        conditions = [optional(" AND {}", self.expr("boolean", scope))] if self.chance(0.5) else []
        if around.outer and self.chance(0.6):
            conditions.append(optional(" AND {}", self.link(source.columns, around.outer)))
        rest = sql(" WHERE true{}", listed(conditions, "")) if conditions else sql("")
        if total or self.chance(0.25):
            scope, grouping = self.grouped(scope, total)
            rest = sql("{}{}", rest, grouping)
        elif self.chance(0.2):
            windows = [self.window(scope, source.identity), self.window(scope, None)]
            scope = replace(scope, computed=windows)
        outputs = [self.output(type_, scope) for type_ in types]
        if total:
            # One aggregate has to stay, or there would be a row for each row of the source.
            rest = sql("{}{}", rest, " HAVING count(*) >= 0" if self.chance(0.2) else "")
            outputs[0] = sql("CASE WHEN count(*) >= 0 THEN {} END", outputs[0])
        elif self.chance(0.05):
            order = ", ".join(str(place + 1) for place in range(len(types)))
            form = "(SELECT DISTINCT ON (1) {} FROM {}{} ORDER BY {})"
            return sql(f"SELECT * FROM {form} AS {self.alias()}", listed(outputs), source.text, rest, order)
        distinct = optional("DISTINCT ") if self.chance(0.12) else ""
        return sql("SELECT {}{} FROM {}{}", distinct, listed(outputs), source.text, rest)

    def output(self, type_: str, scope: Scope) -> Sql:
        """Shows a computed term whatever its type, where a cast can do that."""
        if scope.computed and self.chance(0.7):
            term = self.random.choice(scope.computed)
            if term.type == type_:
                return sql("{}", term.text)
            if type_ == "text" and term.type not in (NUMERIC, "float8", "interval"):
                return sql("({})::text", term.text)
            if type_ == "int" and term.type in ("smallint", "bigint", NUMERIC):
                return sql("({} % 1000)::int", term.text)
        return self.expr(type_, scope)

    def grouped(self, scope: Scope, total: bool) -> tuple[Scope, Sql]:
        aggregates = [self.aggregate(scope) for _ in range(4)]
        if total:
            return replace(scope, columns=[], computed=aggregates), sql("")
        keys = self.random.choices(scope.columns, k=2)
        a, b = (str(key.text) for key in keys)
        sets = [f"ROLLUP ({a}, {b})", f"CUBE ({a}, {b})", f"GROUPING SETS (({a}), ({b}), ())"]
        clause = f"{a}, {b}"
        # PostgreSQL 15 mixes up two columns of a subquery that select the same value, in grouping sets.
        may_be_alike = a != b and keys[0].type == keys[1].type and ".c" in a and ".c" in b
        if self.chance(0.3) and not may_be_alike:
            clause = self.random.choice([*sets, f"{a}, ROLLUP ({b})"])
            aggregates.append(Term(f"grouping({a}, {b})", "int"))
        elif self.chance(0.3):
            aggregates.append(Term(f"({b} IS NULL)", "boolean"))
            keys, clause = keys[:1], f"{a}, ({b} IS NULL)"
        scope = replace(scope, columns=keys, computed=aggregates)
        having = optional(" HAVING {}", self.expr("boolean", scope)) if self.chance(0.3) else ""
        return scope, sql(" GROUP BY {}{}", clause, having)

    def link(self, left: list[Term], right: list[Term], op: str | None = None) -> str:
        pairs = [(a, b) for a in left for b in right if a.type == b.type]
        if not pairs:
            return "true"
        a, b = self.random.choice(pairs)
        return f"{a.text} {op or self.random.choice(['=', '=', '=', '<', '<>', '>='])} {b.text}"

    def alias(self) -> str:
        return f"r{next(self.numbers)}"

    def source(self, around: Scope) -> Source:
        if self.chance(0.04):
            return self.using()
        source = self.item(around)
        for _ in range(self.random.choice([0, 0, 0, 0, 1, 1, 2] if not around.outer else [0, 0, 0, 1])):
            source = self.join(source, around)
        return source

    def join(self, left: Source, around: Scope) -> Source:
        kind = self.random.choice(["INNER", "LEFT", "LEFT", "RIGHT", "FULL"])
        if kind in ("INNER", "LEFT") and self.may_nest(0.25):
            right = self.derived(Scope(outer=left.columns + around.outer), "LATERAL ")
        else:
            right = self.item(around)
        columns = left.columns + right.columns
        # PostgreSQL runs a FULL JOIN only on an equality.
        on = sql(self.link(left.columns, right.columns, "=" if kind == "FULL" else None))
        if self.chance(0.4) and (kind != "FULL" or str(on) != "true"):
            word = "AND" if kind == "FULL" or self.chance(0.7) else "OR"
            on = sql(
                "{}{}", on, optional(" {} {}", word, self.expr("boolean", replace(around, columns=columns)))
            )
        joined = sql("{} {} JOIN {} ON {}", left.text, kind, right.text, on)
        return Source(Sql((joined,), (left.text, right.text)), columns, left.identity + right.identity)

    def using(self) -> Source:
        left, right = self.table(), self.table()
        name, kind = self.random.choice(list(COLUMNS)), self.random.choice(["INNER", "LEFT", "RIGHT", "FULL"])
        joined = sql("{} {} JOIN {} USING ({})", left.text, kind, right.text, name)
        # Unqualified, the merged column would be hidden in a subquery, so it gets a table of its own.
        alias, ids = self.alias(), ", ".join(left.identity + right.identity)
        text = sql("(SELECT {}, {} FROM {}) AS {} (c0, c1, c2)", name, ids, joined, alias)
        return self.numbered(text, alias, [COLUMNS[name], "int", "int"])

    def item(self, around: Scope) -> Source:
        return self.derived(around, "") if self.may_nest(0.15) else self.table()

    def table(self) -> Source:
        alias, [name] = self.alias(), self.random.choices(list(ROW_COUNTS), weights=[1, 1, 6, 6, 4])
        columns = [Term(f"{alias}.{column}", type_) for column, type_ in {"id": "int", **COLUMNS}.items()]
        return Source(sql(f"{name} AS {alias}"), columns, [f"{alias}.id"])

    def derived(self, around: Scope, keyword: str) -> Source:
        alias, types = self.alias(), ["int", self.any_type(), self.any_type()]
        if self.chance(0.15):
            rows = (listed(literal(self.random, type_) for type_ in types) for _ in range(3))
            query = sql("VALUES ({}), ({}), ({})", *rows)
        else:
            query = self.query(types, Scope(outer=around.outer))
        return self.numbered(sql("{}({}) AS {} (c0, c1, c2)", keyword, query, alias), alias, types)

    @staticmethod
    def numbered(text: Sql, alias: str, types: list[str]) -> Source:
        columns = [Term(f"{alias}.c{place}", type_) for place, type_ in enumerate(types)]
        return Source(text, columns, [str(column.text) for column in columns])
