"""After random changes and a refresh, each table equals its query run afresh.

`--seed` gives other dataflows and changes, and `--steps` more rounds of them.
"""

from collections import Counter
from random import Random

import pytest

from flows.dataflow import Dataflow, Step, bag, random_dataflows
from flows.history import last_outcomes
from flows.shapes import CHAINABLE, FINAL, FULL, SHAPES
from flows.sources import make_sources, run
from lakebench.server import Server


@pytest.fixture
def server(binary, tmp_path):
    (tmp_path / "files").mkdir()
    with Server(binary, tmp_path / "server", tmp_path / "files") as own:
        yield own


@pytest.fixture
def random(request):
    return Random(f"{request.config.getoption('seed')} {request.node.name}")


@pytest.fixture
def rounds(request):
    return max(4, request.config.getoption("steps") // 8)


def check_tables(db, flow):
    """Compares each table with its query, and returns how its step ran."""
    outcomes = last_outcomes(db, flow.name)
    for step in flow.loaded:
        stored, wanted = bag(db, f"TABLE {step.table}"), bag(db, flow.afresh(step))
        extra, missing = stored - wanted, wanted - stored
        assert (extra, missing) == (Counter(), Counter()), f"{step}\n{outcomes.get(step.name)}"
    return {step.name: outcomes[step.name] for step in flow.loaded}


def change_a_little_each_round(db, random, rounds, sources, flows):
    """The modes that each step ran in, with their reasons."""
    seen = {step.name: {} for flow in flows for step in flow.loaded}
    for flow in flows:
        run(db, str(flow))
    for _ in range(rounds):
        for source in sources:
            if random.random() < 0.8:
                source.change_a_little(db)
        for flow in flows:
            run(db, f"REFRESH DATAFLOW {flow.name}")
            for name, outcome in check_tables(db, flow).items():
                seen[name][outcome.mode] = outcome.reason
    return seen


def other_than(mode, seen):
    return {name: modes for name, modes in seen.items() if modes.keys() - {"skipped"} != {mode}}


@pytest.mark.parametrize(
    ("shapes", "mode"),
    [
        pytest.param([name for name in CHAINABLE if "join" not in name], "incremental", id="rows and groups"),
        pytest.param([name for name in CHAINABLE if "join" in name], "incremental", id="joins"),
        pytest.param(list(FINAL), "incremental", id="totals"),
        pytest.param(list(FULL), "full", id="others"),
    ],
)
def test_each_shape_follows_small_changes_in_its_mode(server, db, random, rounds, shapes, mode):
    sources = make_sources(db, server.files, random)
    flow = Dataflow("shapes")
    for name in shapes:
        a, b = random.sample(sources, 2)
        flow.steps.append(Step(f"of_{name}", SHAPES[name].format(a=a.sql, b=b.sql)))
    assert other_than(mode, change_a_little_each_round(db, random, rounds, sources, [flow])) == {}


def test_small_changes_flow_from_step_to_step(server, db, random, rounds):
    sources = make_sources(db, server.files, random)
    everything = " UNION ALL ".join(f"SELECT * FROM {source.sql}" for source in sources)
    landed = Step("landed", everything, is_partitioned=True)
    checked = Step("checked", SHAPES["projection"].format(a="landed"), is_checked=True)
    first = [
        landed,
        checked,
        Step("unloaded", SHAPES["unpivot"].format(a="checked"), is_loaded=False),
        Step("from_unloaded", SHAPES["grouped_sum"].format(a="unloaded"), is_partitioned=True),
        Step("also_from_unloaded", SHAPES["filter"].format(a="unloaded")),
        Step("from_groups", SHAPES["totals"].format(a="from_unloaded")),
        Step("by_table_name", SHAPES["joined_totals"].format(a=checked.table, b=landed.table)),
    ]
    second = [Step("downstream", SHAPES["totals"].format(a=checked.table))]
    flows = [Dataflow("first", first), Dataflow("second", second)]
    seen = change_a_little_each_round(db, random, rounds, sources, flows)
    # There are so few groups that a round may change most of them.
    assert "more than half" in seen["from_groups"].pop("full", "more than half")
    assert other_than("incremental", seen) == {}


@pytest.mark.parametrize("case", range(4))
def test_random_dataflows_under_random_changes(server, random, rounds, case):
    with server.connect() as db:
        sources = make_sources(db, server.files, random)
        run(db, "CREATE VIEW viewed AS SELECT k, g, v - 1 AS v, f FROM marked WHERE k IS DISTINCT FROM 5")
        first, second = random_dataflows(random, ["viewed", *(source.sql for source in sources)], size=9)
        for flow in [first, second]:
            run(db, str(flow))
            check_tables(db, flow)

    modes = Counter()
    for _ in range(rounds):
        if random.random() < 0.2:
            print("-- restart")
            server.kill()
            server.start()
        with server.connect() as db:
            for flow in random_round(db, random, sources, first, second):
                modes.update(outcome.mode for outcome in check_tables(db, flow).values())
    assert modes["incremental"] > 0, modes


def random_round(db, random, sources, first, second):
    """Changes things, refreshes in one of several ways, and returns the dataflows that are fresh."""
    for _ in range(random.randint(0, 2)):
        random.choice(sources).change_a_little(db)
    if random.random() < 0.4:
        random.choice(sources).upset(db)
    if random.random() < 0.4:
        table = random.choice(first.loaded).table
        detours = [
            f"OPTIMIZE {table}",
            f"RESTORE TABLE {table} TO VERSION AS OF 0",
            "EXPLAIN ANALYZE REFRESH DATAFLOW first",
            "BEGIN; REFRESH DATAFLOW first; ROLLBACK",
            "BEGIN; REFRESH DATAFLOW first; COMMIT",
        ]
        run(db, random.choice(detours))

    is_in_transaction = random.random() < 0.2
    if is_in_transaction:
        run(db, "BEGIN")
    for source in random.sample(sources, 3):
        source.change_a_little(db)
    ways = [
        (3, "REFRESH DATAFLOW first; REFRESH DATAFLOW second", [first, second]),
        (3, "REFRESH DATAFLOW first CASCADE", [first, second]),
        (3, "REFRESH DATAFLOW first", [first]),
        (1, "REFRESH DATAFLOW first FULL; REFRESH DATAFLOW second", [first, second]),
        (1, f"{first}; {second}", [first, second]),
    ]
    [(_, statements, fresh)] = random.choices(ways, weights=[weight for weight, _, _ in ways])
    for statement in statements.split("; "):
        run(db, statement)
    if is_in_transaction:
        run(db, "COMMIT")
    return fresh
