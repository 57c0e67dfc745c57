"""MERGE ON agrees with a model that knows no order or batches. `--seed` and `--steps` search further."""

import csv
from collections import Counter
from random import Random

import pytest

from flows.events import Event, current_rows, history_rows, random_events

COLUMNS = "shop text, item bigint, seq bigint, price bigint, op text"
BATCHES = 6


class GrowingTable:
    def __init__(self, db, files, name):
        self.db = db
        self.sql = f"{name}_inbox"
        db.execute(f"CREATE TABLE {self.sql} ({COLUMNS})")

    def deliver(self, batch):
        with self.db.cursor().copy(f"COPY {self.sql} FROM STDIN") as copy:
            for event in batch:
                copy.write_row(event)


class EmptiedTable(GrowingTable):
    def deliver(self, batch):
        self.db.execute(f"TRUNCATE {self.sql}")
        super().deliver(batch)


class NewFiles:
    def __init__(self, db, files, name):
        self.sql = f"read_csv('{name}', header => true, types => '{COLUMNS}', new_files_only => true)"
        self.folder = files / name
        self.folder.mkdir()
        self.delivered = 0

    def deliver(self, batch):
        (self.folder / f"{self.delivered - 2}.csv").unlink(missing_ok=True)
        with (self.folder / f"{self.delivered}.csv").open("w", newline="") as text:
            csv.writer(text).writerows([Event._fields, *batch])
        self.delivered += 1


@pytest.mark.parametrize("partitions", ["", "PARTITIONED BY (price)"], ids=["flat", "partitioned"])
@pytest.mark.parametrize(
    ("history", "model"), [("", current_rows), ("KEEP HISTORY", history_rows)], ids=["current", "history"]
)
@pytest.mark.parametrize("feed", [GrowingTable, EmptiedTable, NewFiles])
def test_any_order_and_batching_gives_one_table(request, server, db, table, feed, history, model, partitions):
    random = Random(f"{request.config.getoption('seed')} {request.node.name}")
    events = random_events(random, request.config.getoption("steps") * 2)
    if history:
        events = [event for event in events if event.seq is not None]
    random.shuffle(events)
    ends = [*sorted(random.sample(range(1, len(events)), BATCHES - 1)), len(events)]
    inbox = feed(db, server.files, table)
    deploy = f"""CREATE OR REPLACE DATAFLOW {table} AS changes AS (SELECT * FROM {inbox.sql}) INTO {table}
        {partitions} MERGE ON (shop, item) SEQUENCE BY (seq) DELETE WHEN (op = 'delete') {history}"""
    refresh = f"REFRESH DATAFLOW {table}"

    for start, end in zip([0, *ends], ends, strict=False):
        print(*events[start:end], "-- refresh", sep="\n")
        inbox.deliver(events[start:end])
        db.execute(refresh if start else deploy)
        if random.random() < 0.3:
            db.execute(random.choice([deploy, refresh, f"{refresh} FULL", f"OPTIMIZE {table}"]))
        stored, wanted = Counter(db.execute(f"TABLE {table}")), model(events[:end])
        assert (stored - wanted, wanted - stored) == (Counter(), Counter())
