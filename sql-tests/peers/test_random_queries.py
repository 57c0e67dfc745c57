"""Lakewire and PostgreSQL agree on random queries. `--seed` and `--queries` search further."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

import pytest

from differential import tables
from differential.queries import Queries
from differential.replies import Reply, ask
from differential.syntax import Sql, shrink
from differential.verdict import Verdict, judge
from lakebench.server import Connection, Server

DIFFERENCES = {Verdict.ERROR, Verdict.COLUMNS, Verdict.ROWS}
MAX_REPORTED = 5
QUERIES_PER_DATA_SET = 1000


@pytest.fixture(params=["serial", "parallel"])
def db(request: pytest.FixtureRequest, binary: Path, tmp_path: Path) -> Iterator[Connection]:
    """Small tables are planned for one core, so half the queries go to a server that is told not to."""
    variables = {"LAKEWIRE_SERIAL_ROWS": "0"} if request.param == "parallel" else {}
    with Server(binary, tmp_path / "server", tmp_path, **variables) as server, server.connect() as connection:
        yield connection


@pytest.mark.timeout(0)
def test_agrees_with_postgres(
    request: pytest.FixtureRequest, db: Connection, postgres: Connection, table: str
) -> None:
    seed, total = request.config.getoption("seed"), request.config.getoption("queries") // 2
    verdicts: Counter[Verdict] = Counter()
    reports: list[str] = []

    def replies(text: str) -> tuple[Reply, Reply]:
        return ask(db, text), ask(postgres, text)

    for number in range(total):
        random = Random(f"{seed} {request.node.name} {number}")
        if number % QUERIES_PER_DATA_SET == 0:
            load([db, postgres], f"{table}_{number}", random)
        query, ordered = Queries(random).statement()
        if number % 2:
            # The answer that is judged then comes from the result cache.
            ask(db, str(query))
        verdict = judge(*replies(str(query)), ordered)
        verdicts[verdict] += 1
        if verdict in DIFFERENCES:
            reports.append(f"--seed {seed}, query {number}: {report(query, ordered, replies)}")
            if len(reports) == MAX_REPORTED:
                break

    print({verdict.value: count for verdict, count in verdicts.items()})
    if reports:
        pytest.fail("\n\n".join(reports), pytrace=False)
    assert verdicts[Verdict.ONE_FAILS] <= 2 + total * 0.01
    assert verdicts[Verdict.TOO_COMPLEX] <= total * 0.001
    assert verdicts[Verdict.SAME] >= total * 0.95


def load(servers: list[Connection], schema: str, random: Random) -> None:
    settings = [f"CREATE SCHEMA {schema}", f"SET search_path = {schema}", "SET statement_timeout = '60s'"]
    for statement in [*settings, *tables.setup(random)]:
        # pytest shows this on a failure, as a script that makes the tables.
        print(f"{statement};")
        for server in servers:
            server.execute(statement)


def report(query: Sql, ordered: bool, replies: Callable[[str], tuple[Reply, Reply]]) -> str:
    verdict = judge(*replies(str(query)), ordered)
    small = shrink(query, lambda text: judge(*replies(text), ordered) == verdict)
    ours, theirs = (reply.message or f"{reply.columns} {reply.rows}" for reply in replies(str(small)))
    return f"{verdict.value}\n{small}\nLakewire:   {ours}\nPostgreSQL: {theirs}"
