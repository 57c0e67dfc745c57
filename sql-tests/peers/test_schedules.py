"""The server refreshes dataflows when they are due: once, one at a time, and also after a restart."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from flows.gate import Gate
from flows.history import await_scheduler, eventually, refreshes
from lakebench.server import Server

HOUR = timedelta(hours=1)


@pytest.fixture
def server(binary, tmp_path):
    (tmp_path / "files").mkdir()
    with Server(binary, tmp_path / "server", tmp_path / "files") as own:
        yield own


@pytest.fixture(scope="module", autouse=True)
def minutely(binary, tmp_path_factory):
    """Made before the first test, so that the last need not wait out a whole minute."""
    server = Server(binary, tmp_path_factory.mktemp("server"), tmp_path_factory.mktemp("files"))
    with server, server.connect() as db:
        create(db, "CRON '* * * * *' AT TIME ZONE 'Asia/Kathmandu'")
        yield db


def create(db, schedule, query="SELECT 1 AS n", name="flow"):
    db.execute(f"CREATE OR REPLACE DATAFLOW {name} SCHEDULE {schedule} AS s AS ({query}) INTO gold.{name}")


def create_copy(db, schedule):
    db.execute("CREATE TABLE source AS SELECT 1 AS n")
    create(db, schedule, "SELECT n FROM source")


def await_total(db, total, name="flow"):
    eventually(lambda: db.execute(f"SELECT sum(n) FROM gold.{name}").fetchall() == [(total,)])


def next_refresh(db):
    [(due,)] = db.execute("SELECT next_refresh_at FROM sys.dataflows WHERE name = 'flow'")
    return due


def settled(db):
    """The refreshes so far, once none is running or about to."""
    await_scheduler(db, ticks=1)
    eventually(lambda: not refreshes(db, "flow", status="running"))
    return refreshes(db, "flow")


def test_every_keeps_a_table_fresh(db):
    create_copy(db, "EVERY '1 second'")
    for total in [2, 3]:
        db.execute("INSERT INTO source VALUES (1)")
        await_total(db, total)
    first, *later = refreshes(db, "flow")
    assert (first.trigger, {one.trigger for one in later}) == ("create", {"schedule"})


def test_a_schedule_uses_the_defaults_and_utc(db):
    db.execute("SET TIME ZONE 'Asia/Tokyo'")
    db.execute("""CREATE DATAFLOW flow (n integer DEFAULT 1) SCHEDULE EVERY '1 second' AS
        s AS (SELECT $n + extract(hour FROM timestamptz '2024-01-01 10:00Z') AS n) INTO gold.flow""")
    db.execute("REFRESH DATAFLOW flow (n => 100)")
    await_total(db, 11)


def test_nothing_runs_before_it_is_due(db):
    before = datetime.now(UTC)
    create(db, "EVERY '1 hour'")
    assert before < next_refresh(db) <= datetime.now(UTC) + HOUR
    create(db, "EVERY '1000 hours'")
    assert [one.trigger for one in settled(db)] == ["create", "create"]


@pytest.mark.parametrize("zone", ["", "Asia/Kathmandu", "America/New_York", "Australia/Sydney"])
def test_cron_is_read_in_its_zone_in_both_seasons(db, zone):
    db.execute("SET TIME ZONE 'Asia/Tokyo'")
    for month in [1, 7]:
        create(db, f"CRON '15 9 20 {month} *'" + (f" AT TIME ZONE '{zone}'" if zone else ""))
        now = datetime.now(UTC)
        times = [
            datetime(now.year + years, month, 20, 9, 15, tzinfo=ZoneInfo(zone or "UTC")) for years in [0, 1]
        ]
        assert next_refresh(db) == min(moment for moment in times if moment > now)


def next_clock_change(by):
    """The zone and instant at which clocks next move `by`. One hemisphere or the other does within months."""
    moment = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) + 2 * HOUR
    while True:
        moment += HOUR
        for zone in map(ZoneInfo, ["America/New_York", "Australia/Sydney"]):
            if moment.astimezone(zone).utcoffset() - (moment - HOUR).astimezone(zone).utcoffset() == by:
                return zone, moment


def test_a_time_that_daylight_saving_skips_is_due_just_after(db):
    zone, change = next_clock_change(HOUR)
    after = change.astimezone(zone)
    create(db, f"CRON '30 {after.hour - 1} {after.day} {after.month} *' AT TIME ZONE '{zone}'")
    assert change <= next_refresh(db) <= change + HOUR / 2


def test_a_time_that_daylight_saving_repeats_is_due_the_first_time(db):
    zone, change = next_clock_change(-HOUR)
    after = change.astimezone(zone)
    create(db, f"CRON '30 {after.hour} {after.day} {after.month} *' AT TIME ZONE '{zone}'")
    assert next_refresh(db) == change - HOUR / 2


def test_on_update_follows_a_table_down_a_chain(db):
    create_copy(db, "ON UPDATE")
    create(db, "ON UPDATE", "SELECT n * 10 AS n FROM gold.flow", name="onward")
    db.execute("CREATE TABLE unrelated AS SELECT 1 AS n")
    db.execute("BEGIN; INSERT INTO source VALUES (5); ROLLBACK")
    assert [one.trigger for one in settled(db)] == ["create"]

    db.execute("INSERT INTO source VALUES (2)")
    await_total(db, 30, "onward")
    assert [one.trigger for one in settled(db)] == ["create", "update"]


def test_on_update_follows_files(server, db):
    def put(name, text):
        # In one move, so that the server never sees half a file.
        (server.files / "draft").write_text(text)
        (server.files / "draft").replace(server.files / "drop" / name)

    (server.files / "drop").mkdir()
    put("a.csv", "n\n1\n")
    create(db, "ON UPDATE", "SELECT n FROM read_csv('drop')")
    create(db, "ON UPDATE", "SELECT n FROM read_csv('drop/a.csv')", name="single")
    put("b.csv", "n\n20\n")
    await_total(db, 21)
    put("a.csv", "n\n2\n")
    await_total(db, 22)
    await_total(db, 2, "single")
    assert [one.trigger for one in refreshes(db, "single")] == ["create", "update"]


def test_on_update_does_not_set_itself_off(db):
    db.execute("CREATE TABLE source AS SELECT 1 AS n; CREATE TABLE gold.flow (n integer, seen timestamptz)")
    db.execute("""CREATE DATAFLOW flow SCHEDULE ON UPDATE AS
        s AS (SELECT n, now() AS seen FROM source WHERE n > (SELECT coalesce(max(n), 0) FROM gold.flow))
          INTO gold.flow APPEND,
        copied AS (SELECT n, random() AS drawn FROM gold.flow) INTO gold.copied""")
    db.execute("INSERT INTO source VALUES (2)")
    await_total(db, 3)
    assert settled(db) == settled(db)


def test_on_update_does_not_repeat_a_failure_until_the_source_changes_again(db):
    db.execute("CREATE TABLE source AS SELECT 1 AS n")
    create(db, "ON UPDATE", "SELECT 10 / n AS n FROM source")
    db.execute("INSERT INTO source VALUES (0)")
    eventually(lambda: refreshes(db, "flow", status="failed"))
    await_scheduler(db)
    assert len(refreshes(db, "flow", status="failed")) == 1
    db.execute("UPDATE source SET n = 5 WHERE n = 0")
    await_total(db, 12)


@pytest.mark.parametrize("schedule", ["EVERY '1 second'", "ON UPDATE"])
def test_suspend_holds_across_a_restart_and_resume_catches_up(server, schedule):
    with server.connect() as db:
        create_copy(db, schedule)
        db.execute("ALTER DATAFLOW flow SUSPEND")
        before = settled(db)
        db.execute("INSERT INTO source VALUES (2)")
    server.kill()
    server.start()
    with server.connect() as db:
        assert (settled(db), next_refresh(db)) == (before, None)
        db.execute("ALTER DATAFLOW flow RESUME")
        await_total(db, 3)


def test_a_schedule_can_be_added_renamed_and_dropped(db):
    db.execute("CREATE TABLE source AS SELECT 1 AS n")
    db.execute("CREATE DATAFLOW draft AS s AS (SELECT n FROM source) INTO gold.flow")
    db.execute("ALTER DATAFLOW draft SCHEDULE EVERY '1 second'")
    db.execute("ALTER DATAFLOW draft RENAME TO flow")
    db.execute("INSERT INTO source VALUES (2)")
    await_total(db, 3)
    db.execute("ALTER DATAFLOW flow DROP SCHEDULE")
    assert settled(db) == settled(db)


def test_refreshes_missed_while_the_server_was_down_run_once(server):
    period = timedelta(seconds=4)
    with server.connect() as db:
        create_copy(db, f"EVERY '{period.seconds} seconds'")
        db.execute("INSERT INTO source VALUES (2)")
        due = next_refresh(db)
    server.kill()
    time.sleep(max(0, (due + 2 * period - datetime.now(UTC)).total_seconds()))
    restarted = datetime.now(UTC)
    server.start()
    with server.connect() as db:
        await_total(db, 3)
        since = [one for one in settled(db) if one.started_at > restarted]
        # One for the three that were missed, and one for each period that has begun since.
        assert 1 <= len(since) <= 2 + (datetime.now(UTC) - restarted) // period


def test_on_update_sees_a_file_that_changed_while_the_server_was_down(server):
    (server.files / "a.csv").write_text("n\n1\n")
    with server.connect() as db:
        create(db, "ON UPDATE", "SELECT n FROM read_csv('a.csv')")
    server.kill()
    (server.files / "a.csv").write_text("n\n20\n")
    server.start()
    with server.connect() as db:
        await_total(db, 20)


def test_a_slow_refresh_holds_back_its_own_schedule_and_no_other(db, postgres):
    gate = Gate(db, postgres)
    create(db, "EVERY '1 second'", gate.query)
    with gate:
        gate.await_waiting(1)
        await_scheduler(db, ticks=3)
        [held] = refreshes(db, "flow", status="running")
        assert gate.waiting() == 1
    eventually(lambda: refreshes(db, "flow", status="succeeded")[-1].id > held.id)
    assert all(one.ended_at <= after.started_at for one, after in pairwise(refreshes(db, "flow")))


def test_a_schedule_waits_for_a_manual_refresh(server, db, postgres):
    gate = Gate(db, postgres)
    db.execute(f"CREATE DATAFLOW flow AS s AS ({gate.query}) INTO gold.flow")
    with ThreadPoolExecutor() as pool, server.connect() as other:
        db.execute("ALTER DATAFLOW flow SCHEDULE EVERY '2 seconds'")
        with gate:
            manual = pool.submit(other.execute, "REFRESH DATAFLOW flow")
            gate.await_waiting(1)
            await_scheduler(db, ticks=3)
            assert gate.waiting() == 1
        manual.result()
    eventually(lambda: refreshes(db, "flow", trigger="schedule", status="succeeded"))


def test_cron_fires(minutely):
    created = refreshes(minutely, "flow")[0].started_at
    eventually(lambda: refreshes(minutely, "flow", trigger="schedule", status="succeeded"))
    minutes = [one.started_at.replace(second=0, microsecond=0) for one in refreshes(minutely, "flow")[1:]]
    assert created < minutes[0]
    assert len(set(minutes)) == len(minutes)
