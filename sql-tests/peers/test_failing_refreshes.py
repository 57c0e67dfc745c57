"""Retries, time-outs, cancels, and the webhooks and e-mails that tell of them."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import pairwise

import pytest
from psycopg import errors

from flows import receivers
from flows.gate import Gate
from flows.history import await_scheduler, eventually, refreshes
from lakebench.server import Server

SECRET = "hunter2hunter2"


@pytest.fixture
def hook():
    with receivers.webhook() as running:
        yield running


@pytest.fixture
def mailbox():
    with receivers.mailbox() as running:
        yield running


@pytest.fixture
def server(binary, tmp_path, hook):
    (tmp_path / "files").mkdir()
    secrets = {"LAKEWIRE_SECRET_HOOK": f"{hook.url}/{SECRET}", "LAKEWIRE_SECRET_MAIL": SECRET}
    with Server(binary, tmp_path / "server", tmp_path / "files", **secrets) as own:
        yield own


def create(db, options, query="SELECT 10 / n AS n FROM source"):
    """By default a dataflow that fails once `source` holds a zero."""
    db.execute("CREATE TABLE source AS SELECT 1 AS n")
    db.execute(f"CREATE DATAFLOW flow {options} AS divided AS ({query}) INTO gold.flow")


def fail(db):
    db.execute("INSERT INTO source VALUES (0)")
    with pytest.raises(errors.DivisionByZero):
        db.execute("REFRESH DATAFLOW flow")


def attempts(db):
    return [(one.trigger, one.status) for one in refreshes(db, "flow")[1:]]


def test_retries_back_off_and_only_the_last_failure_is_told(db, hook):
    create(db, f"WITH (retries = 2, notify = '{hook.url}/alerts?team=7')")
    fail(db)
    assert attempts(db) == [("manual", "failed"), ("retry", "failed"), ("retry", "failed")]
    _, *tries = refreshes(db, "flow")
    for (one, after), seconds in zip(pairwise(tries), [1, 2], strict=True):
        assert after.started_at - one.started_at >= timedelta(seconds=seconds)

    [post] = eventually(lambda: hook.posts)
    assert (post.target, post.content_type) == ("/alerts?team=7", "application/json")
    assert post.body.items() >= {"dataflow": "flow", "refresh_id": tries[-1].id, "status": "failed"}.items()
    assert "division by zero" in post.body["error"]
    assert "flow" in post.body["text"]


def test_a_scheduled_refresh_is_retried_until_it_succeeds(server, db, hook):
    file = server.files / "a.csv"
    file.write_text("n\n1\n")
    options = f"WITH (retries = 6, notify = '{hook.url}', notify_on = 'completion')"
    create(db, options, "SELECT n FROM read_csv('a.csv')")
    file.replace(server.files / "away.csv")
    db.execute("ALTER DATAFLOW flow SCHEDULE EVERY '1 second'")
    eventually(lambda: refreshes(db, "flow", trigger="retry", status="failed"))
    (server.files / "away.csv").replace(file)

    [success] = eventually(lambda: refreshes(db, "flow", trigger="retry", status="succeeded"))
    assert attempts(db)[:2] == [("schedule", "failed"), ("retry", "failed")]
    eventually(lambda: any(post.body["refresh_id"] == success.id for post in hook.posts))
    assert {post.body["status"] for post in hook.posts} == {"succeeded"}


def test_a_refresh_in_a_transaction_block_is_not_retried(db):
    create(db, "WITH (retries = 2)")
    db.execute("BEGIN")
    fail(db)
    db.execute("ROLLBACK")
    assert attempts(db) == [("manual", "failed")]


def test_a_timeout_fails_the_refresh_and_changes_no_table(db, postgres, hook):
    gate = Gate(db, postgres)
    db.execute(f"""CREATE DATAFLOW flow WITH (timeout = '3 seconds', notify = '{hook.url}') AS
        quick AS (SELECT 1 AS n) INTO gold.quick, slow AS ({gate.query}) INTO gold.slow WITH NO DATA""")
    with gate, pytest.raises(errors.QueryCanceled, match=r"time"):
        db.execute("REFRESH DATAFLOW flow")
    assert refreshes(db, "flow")[-1].status == "failed"
    assert db.execute("TABLE gold.quick").fetchall() == []
    assert eventually(lambda: hook.posts)[0].body["status"] == "failed"


def test_a_scheduled_refresh_times_out_and_the_schedule_goes_on(db, postgres):
    gate = Gate(db, postgres)
    create(db, "SCHEDULE EVERY '1 second' WITH (timeout = '3 seconds')", gate.query)
    with gate:
        failure = eventually(lambda: refreshes(db, "flow", status="failed"))[0]
    assert "time" in failure.error
    eventually(lambda: refreshes(db, "flow", status="succeeded")[-1].id > failure.id)


def test_a_canceled_refresh_is_not_retried(server, db, postgres):
    gate = Gate(db, postgres)
    create(db, "WITH (retries = 2)", gate.query)
    with ThreadPoolExecutor() as pool, server.connect() as other, gate:
        manual = pool.submit(other.execute, "REFRESH DATAFLOW flow")
        gate.await_waiting(1)
        [running] = refreshes(db, "flow", status="running")
        assert db.execute("SELECT pg_cancel_backend(%s)", [running.pid]).fetchall() == [(True,)]
        assert isinstance(manual.exception(), errors.QueryCanceled)
    assert attempts(db) == [("manual", "canceled")]


def test_a_scheduled_refresh_can_be_canceled(db, postgres):
    gate = Gate(db, postgres)
    create(db, "SCHEDULE EVERY '1 second' WITH (retries = 2)", gate.query)
    with gate:
        gate.await_waiting(1)
        [running] = refreshes(db, "flow", status="running")
        assert db.execute("SELECT pg_cancel_backend(%s)", [running.pid]).fetchall() == [(True,)]
        [canceled] = eventually(lambda: refreshes(db, "flow", status="canceled"))
    assert canceled.id == running.id
    eventually(lambda: refreshes(db, "flow", status="succeeded")[-1].id > canceled.id)
    assert refreshes(db, "flow", trigger="retry") == []


@pytest.mark.parametrize("end", [Server.kill, Server.stop])
def test_a_refresh_that_the_servers_end_cuts_short_loads_nothing_twice(server, postgres, end):
    (server.files / "drop").mkdir()
    (server.files / "drop" / "a.csv").write_text("n\n1\n")
    with server.connect() as db:
        gate = Gate(db, postgres)
        db.execute(f"""CREATE DATAFLOW flow AS
            landed AS (SELECT n FROM read_csv('drop', new_files_only => true)) INTO bronze.log APPEND,
            slow AS (SELECT n FROM bronze.log UNION ALL {gate.query}) INTO gold.slow""")
        (server.files / "drop" / "b.csv").write_text("n\n2\n")
        with gate:
            db.execute("ALTER DATAFLOW flow SCHEDULE EVERY '1 second'")
            gate.await_waiting(1)
            [cut] = refreshes(db, "flow", status="running")
            end(server)
    server.start()
    with server.connect() as db:
        eventually(lambda: refreshes(db, "flow", trigger="schedule", status="succeeded"))
        assert next(one.status for one in refreshes(db, "flow") if one.id == cut.id) in {"failed", "canceled"}
        assert db.execute("SELECT n FROM bronze.log ORDER BY n").fetchall() == [(1,), (2,)]


@pytest.mark.parametrize(
    ("option", "told"),
    [("", ["failed"]), (", notify_on = 'completion'", ["succeeded", "failed"])],
    ids=["failure", "completion"],
)
def test_notify_on_chooses_what_is_told(db, hook, option, told):
    create(db, f"WITH (notify = '{hook.url}' {option})")
    db.execute("REFRESH DATAFLOW flow")
    db.execute("EXPLAIN ANALYZE REFRESH DATAFLOW flow")
    fail(db)
    eventually(lambda: len(hook.posts) >= len(told))
    bodies = sorted((post.body for post in hook.posts), key=lambda body: body["refresh_id"])
    assert [body["status"] for body in bodies] == told


def test_a_webhook_that_fails_harms_no_refresh_and_its_address_stays_secret(server, db, hook):
    hook.status = 500
    create(db, "WITH (notify = env('LAKEWIRE_SECRET_HOOK'), notify_on = 'completion')")
    db.execute("REFRESH DATAFLOW flow")
    assert eventually(lambda: hook.posts)[0].target == f"/{SECRET}"
    await_scheduler(db, ticks=1)
    assert attempts(db) == [("manual", "succeeded")]
    shown = [db.execute(f"TABLE sys.{name}").fetchall() for name in ["dataflows", "refreshes"]]
    assert SECRET not in f"{shown} {server.log.read_text()}"


@pytest.mark.parametrize(
    ("options", "login"),
    [("", None), (", user = 'robot', password = env('LAKEWIRE_SECRET_MAIL')", ("robot", SECRET))],
    ids=["anonymous", "login"],
)
def test_a_scheduled_failure_is_mailed(db, mailbox, options, login):
    db.execute(f"CREATE CONNECTION mail FOR '{mailbox.url}' WITH (from = 'lake@example.com' {options})")
    create(db, "SCHEDULE ON UPDATE WITH (notify = 'mailto:team@example.com')")
    db.execute("INSERT INTO source VALUES (0)")

    letter = eventually(lambda: mailbox.letters)[0]
    assert (letter.sender, letter.recipients, letter.login) == (
        "lake@example.com",
        ["team@example.com"],
        login,
    )
    assert "flow" in letter.message["Subject"]
    assert "failed" in letter.message["Subject"]
    assert "division by zero" in letter.message.get_body().get_content()
