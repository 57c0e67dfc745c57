"""Random calls of aggregate and window functions."""

from .expressions import NUMERIC, Expressions, Scope, Term
from .syntax import Sql, listed, optional, sql

DIRECTIONS = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
BOUNDS = [
    "UNBOUNDED PRECEDING",
    "2 PRECEDING",
    "1 PRECEDING",
    "CURRENT ROW",
    "1 FOLLOWING",
    "UNBOUNDED FOLLOWING",
]

# A function, the type of its argument and that of its result.
AGGREGATES = [
    ("sum", "smallint", "bigint"),
    ("sum", "int", "bigint"),
    ("sum", NUMERIC, NUMERIC),
    ("bool_and", "boolean", "boolean"),
    ("bool_or", "boolean", "boolean"),
    ("bit_or", "int", "int"),
]
# Their last digits are free, so they are only ever shown, and never compared or computed with.
INEXACT = [("avg", "int"), ("avg", "bigint"), ("avg", NUMERIC), ("avg", "float8"), ("sum", "float8")]


class Calls(Expressions):
    def own(self, type_: str, scope: Scope) -> Sql:
        """An aggregate's argument. Were it to read only outer columns, it would belong to the outer query."""
        return self.expr(type_, Scope(scope.columns), 1)

    def aggregate(self, scope: Scope, windowed: bool = False) -> Term:
        type_ = self.any_type()
        extremes = [] if type_ == "boolean" else [("min", type_, type_), ("max", type_, type_)] * 2
        name, takes, gives = self.random.choice([*AGGREGATES, *extremes, *[("count", type_, "bigint")] * 4])
        distinct = optional("DISTINCT ") if not windowed and self.chance(0.25) else ""
        call = sql("{}({}{})", name, distinct, self.own(takes, scope))
        if self.chance(0.15):
            call, gives = sql("count(*)"), "bigint"
        elif not windowed and self.chance(0.08):
            text = str(self.leaf("text", Scope(scope.columns)))
            return Term(f"array_to_string(array_agg({text} ORDER BY {text}), ',', '-')", "text")
        if self.chance(0.2):
            call = sql("{}{}", call, optional(" FILTER (WHERE {})", self.own("boolean", scope)))
        return Term(call, gives)

    def inexact(self, scope: Scope) -> Sql:
        name, takes = self.random.choice(INEXACT)
        return sql("{}({})", name, self.own(takes, scope))

    def window(self, scope: Scope, identity: list[str] | None) -> Term:
        """With the `identity` that tells rows apart, it may be a call that depends on the order of peers."""
        choice = self.random.choice
        partition = optional("PARTITION BY {} ", self.own(self.any_type(), scope)) if self.chance(0.6) else ""
        order = sql("{}{}", self.own(self.any_type(), scope), choice(DIRECTIONS))
        call, frame = self.aggregate(scope, windowed=True), ""
        if identity and self.chance(0.5):
            order, frame, type_ = listed([order, *identity]), self.frame("ROWS"), self.any_type()
            value = self.own(type_, scope)
            forms = ["lag({})", "lead({}, 2)", "first_value({})", "last_value({})", "nth_value({}, 2)"]
            numbers = [Term("row_number()", "bigint"), Term("ntile(3)", "int")]
            call = choice([call, call, call, *numbers, *(Term(sql(form, value), type_) for form in forms)])
        elif self.chance(0.3):
            call = choice([Term("rank()", "bigint"), Term("dense_rank()", "bigint")])
        elif self.chance(0.3):
            frame = self.frame("GROUPS")
        elif self.chance(0.4):
            key = self.own(choice(["smallint", "int", "bigint", NUMERIC]), scope)
            order, frame = sql("{}{}", key, choice(DIRECTIONS)), self.frame("RANGE")
        elif self.chance(0.4):
            return Term(sql("{} OVER ({})", call.text, partition), call.type)
        return Term(sql("{} OVER ({}ORDER BY {}{})", call.text, partition, order, optional(frame)), call.type)

    def frame(self, units: str) -> str:
        start = self.random.randrange(len(BOUNDS) - 1)
        return f" {units} BETWEEN {BOUNDS[start]} AND {self.random.choice(BOUNDS[max(start, 1) :])}"
