"""Random expressions of a given type."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from random import Random

from .syntax import Sql, listed, sql
from .tables import TYPES, VALUES, literal

NUMERIC = "numeric(12,2)"
NUMBERS = ["smallint", "int", "bigint", NUMERIC, "float8"]
TIMES = ["date", "timestamp", "timestamptz"]
COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]

# Each <type> is an operand. They are exact and seldom overflow, since an error compares nothing.
FORMS = {
    "smallint": ["(<int> % 100)::smallint", "(<smallint> / 2::smallint)", "(<smallint> & <smallint>)"],
    "int": [
        "(<smallint> + <int> % 5)", "(<smallint>::int * <smallint>)", "(<int> / 2)", "(- (<int> % 3))",
        "length(<text>)", "strpos(<text>, <text>)", "(<date> - <date>)", "<boolean>::int", "(<int> | <int>)",
        "(<smallint> / nullif(<int>, 0))", "(<numeric> / 8)::int",
    ],
    "bigint": ["(<int>::bigint + <int>)", "(<bigint> % 7)", "abs(<int>::bigint)", "<numeric>::bigint"],
    NUMERIC: [
        "(<numeric> + <int>)", "(<numeric> - <numeric>)", "(<numeric> % 7 * 1.5)", "round(<numeric>, 1)",
        "ceil(<numeric>)", "abs(<numeric>)", "<int>::numeric(12,2)", "extract(year FROM <date>)",
    ],
    "float8": ["(<float8> + <int>)", "(<float8> * 2)", "(- <float8>)", "floor(<float8>)", "<int>::float8"],
    "text": [
        "(<text> || <text>)", "lower(<text>)", "substr(<text>, 2, 3)", "trim(<text>)", "<int>::text",
        "replace(<text>, 'a', <text>)", "concat(<text>, <int>)", "left(<text>, <int> % 3)", "<date>::text",
        "<boolean>::text",
    ],
    "boolean": [
        "(<boolean> AND <boolean>)", "(<boolean> OR <boolean>)", "(NOT <boolean>)", "(<boolean> IS TRUE)",
        "(<boolean> IS NOT FALSE)", "(<boolean> IS UNKNOWN)", "(<text> LIKE <text>)", "(<text> LIKE '%')",
        "(<text> NOT LIKE 'a%')", "(<text> ~ '^a')", "((<int>, <text>) < (<int>, <text>))",
    ],
    "date": ["(<date> + <int> % 40)", "<timestamp>::date", "<timestamptz>::date"],
    "timestamp": ["(<timestamp> + <interval>)", "<date>::timestamp", "date_trunc('month', <timestamp>)"],
    "timestamptz": ["(<timestamptz> - <interval>)", "<timestamp>::timestamptz"],
    "interval": ["(- <interval>)", "(<interval> * 2)"],
}  # fmt: skip


@dataclass(frozen=True)
class Term:
    text: Sql | str
    type: str


@dataclass(frozen=True)
class Scope:
    # What a subquery may read too: the columns of this query and of those around it.
    columns: list[Term] = field(default_factory=list)
    outer: list[Term] = field(default_factory=list)
    # Aggregates, window calls and computed keys.
    computed: list[Term] = field(default_factory=list)

    def inside(self) -> "Scope":
        return Scope(outer=self.columns + self.outer)


class Expressions(ABC):
    def __init__(self, random: Random) -> None:
        self.random = random
        self.subqueries_left = 3

    @abstractmethod
    def query(self, types: list[str], scope: Scope, single_row: bool = False) -> Sql: ...

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def any_type(self) -> str:
        return self.random.choice([*TYPES, "int", "int", "int", "text"])

    def may_nest(self, probability: float) -> bool:
        allowed = self.subqueries_left > 0 and self.chance(probability)
        self.subqueries_left -= allowed
        return allowed

    def expr(self, type_: str, scope: Scope, depth: int = 2) -> Sql:
        leaf = self.leaf(type_, scope)
        if depth <= 0 or self.chance(0.05 if type_ == "boolean" else 0.45):
            return Sql((leaf,))
        operands: list[Sql] = []

        def operand(of: str) -> Sql:
            made = self.expr(of, scope, depth - 1)
            operands.extend([made] * (of == type_))
            return made

        if type_ == "boolean" and self.chance(0.65):
            made = self.predicate(scope, depth - 1)
        elif self.may_nest(0.15):
            made = sql("({})", self.query([type_], scope.inside(), single_row=True))
        else:
            other = self.any_type()
            conditional = [
                "CASE WHEN <boolean> THEN <same> ELSE <same> END",
                "CASE WHEN <boolean> THEN <same> WHEN <boolean> THEN <same> END",
                "CASE <other> WHEN <other> THEN <same> ELSE <same> END",
                *(f"{name}(<same>, <same>)" for name in ["coalesce", "nullif", "greatest", "least"]),
            ]
            form = self.random.choice(conditional if self.chance(0.3) else FORMS[type_])
            named = {"same": type_, "other": other, "numeric": NUMERIC}
            holes = [operand(named.get(name, name)) for name in re.findall(r"<(\w+)>", form)]
            made = sql(re.sub(r"<\w+>", "{}", form), *holes)
        return Sql((made,), (leaf, *operands, *(["true"] if type_ == "boolean" else [])))

    def leaf(self, type_: str, scope: Scope) -> Sql | str:
        for terms, probability in [(scope.computed, 0.7), (scope.outer, 0.25), (scope.columns, 0.85)]:
            fitting = [term for term in terms if term.type == type_]
            if fitting and self.chance(probability):
                return self.random.choice(fitting).text
        if type_ == "int" and self.chance(0.7):
            return self.random.choice(VALUES["int"][:4])
        return literal(self.random, type_)

    def comparable(self, type_: str) -> str:
        family = next((family for family in (NUMBERS, TIMES) if type_ in family), [type_])
        return self.random.choice(family) if self.chance(0.25) else type_

    def predicate(self, scope: Scope, depth: int) -> Sql:
        type_, choice = self.any_type(), self.random.choice
        value, negation, op = self.expr(type_, scope, depth), choice(["", "NOT "]), choice(COMPARISONS)
        if self.may_nest(0.3):
            return self.subquery_test(Term(value, type_), scope)
        a, b = (self.expr(self.comparable(type_), scope, depth - 1) for _ in range(2))
        constants = listed(literal(self.random, type_) for _ in range(self.random.randint(1, 5)))
        member = sql("({} {}IN ({}))", value, negation, constants)
        others = listed(literal(self.random, type_) for _ in range(4))
        return choice([
            *[sql("({} {} {})", value, op, a)] * 5,
            sql("({} IS {}NULL)", value, negation),
            sql("({} IS {}DISTINCT FROM {})", value, negation, a),
            sql("({} {}BETWEEN {} AND {})", value, negation, a, b),
            sql("({} {}IN ({}, {}))", value, negation, a, b),
            sql("({} = {} OR {} IS NULL AND {} IS NULL)", value, a, value, a),
            sql("({} {} {} (ARRAY[{}]))", value, op, choice(["ANY", "ALL"]), constants),
            member,
            sql("({} {} {} {}IN ({}))", member, choice(["AND", "OR"]), value, choice(["", "NOT "]), others),
        ])  # fmt: skip

    def subquery_test(self, value: Term, scope: Scope) -> Sql:
        choice, negation = self.random.choice, self.random.choice(["", "NOT "])
        if self.chance(0.15):
            # Lakewire refuses an aggregate or a window call in such a row.
            types, plain = [value.type, self.any_type()], Scope(scope.columns, scope.outer)
            row = listed(self.expr(type_, plain, 0) for type_ in types)
            return sql("(({}) {}IN ({}))", row, negation, self.query(types, scope.inside()))
        rows = self.query([self.comparable(value.type)], scope.inside())
        return choice([
            sql("({}EXISTS ({}))", negation, rows),
            sql("({} {}IN ({}))", value.text, negation, rows),
            sql("({} {} {} ({}))", value.text, choice(COMPARISONS), choice(["ANY", "ALL"]), rows),
        ])  # fmt: skip
