"""Real logins as roles other than admin: passwords, their pace, and what one session may know of another."""

import base64
import http.client
import json
import re
import subprocess
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from psycopg.errors import InsufficientPrivilege, QueryCanceled

from lakebench.server import Connection, Server

PASSWORD = "correct horse"


def log_in(server: Server, user: str, password: str = PASSWORD, **options: str) -> Connection:
    url = psycopg.conninfo.make_conninfo(server.url, user=user, password=password, **options)
    return psycopg.connect(url, autocommit=True)


@pytest.fixture
def new_user(db: Connection) -> Callable[[], str]:
    def create() -> str:
        name = f"u_{uuid.uuid4().hex[:8]}"
        db.execute(f"CREATE USER {name} PASSWORD '{PASSWORD}'")
        return name

    return create


def refusal(server: Server, user: str, password: str) -> str:
    with pytest.raises(psycopg.OperationalError) as failure:
        log_in(server, user, password)
    return str(failure.value).replace(user, "?")


def test_a_refusal_does_not_tell_why(server, db, new_user):
    wrong, shut_out, without_password = new_user(), new_user(), new_user()
    db.execute(f"ALTER ROLE {shut_out} NOLOGIN; ALTER ROLE {without_password} PASSWORD NULL")
    expected = refusal(server, wrong, "guess")
    assert "password authentication failed" in expected
    for user in (shut_out, without_password, "no_such_role", "external_access"):
        assert refusal(server, user, PASSWORD) == expected


def test_a_role_changes_its_own_password(server, new_user):
    user = new_user()
    with log_in(server, user) as own:
        assert own.execute("SELECT current_user").fetchall() == [(user,)]
        assert own.info.parameter_status("is_superuser") == "off"
        # As psql's \password does, so that the server never sees the password.
        verifier = own.pgconn.encrypt_password(b"another", user.encode()).decode()
        own.execute(f"ALTER USER {user} PASSWORD '{verifier}'")
        with pytest.raises(InsufficientPrivilege):
            own.execute("ALTER USER admin PASSWORD 'mine'")
    refusal(server, user, PASSWORD)
    log_in(server, user, "another").close()


def test_failed_logins_are_slowed_even_in_parallel(server, new_user):
    user, started = new_user(), time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda guess: refusal(server, user, guess), "abcd"))
    assert time.monotonic() - started >= 0.1 + 0.2 + 0.4 + 0.8
    log_in(server, user).close()


def over_http(server: Server, user: str, password: str, sql: str) -> tuple[int, str]:
    [port] = set(re.findall(r"http://127\.0\.0\.1:(\d+)", server.log.read_text()))
    login = base64.b64encode(f"{user}:{password}".encode()).decode()
    headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
    with closing(http.client.HTTPConnection("127.0.0.1", int(port), timeout=30)) as client:
        client.request("POST", "/api/sql", json.dumps({"sql": sql}), headers)
        response = client.getresponse()
        return response.status, response.read().decode()


def test_the_console_shares_the_pace_the_rights_and_the_log(server, db, new_user, table):
    user = new_user()
    db.execute(f"CREATE TABLE {table} (n int)")
    for guess in "abc":
        refusal(server, user, guess)
    started = time.monotonic()
    assert over_http(server, user, "d", "SELECT 1")[0] == 401
    assert time.monotonic() - started >= 0.8
    assert "permission denied" in over_http(server, user, PASSWORD, f"TABLE {table}")[1]
    logged = db.execute("SELECT sql, sqlstate FROM sys.queries WHERE role = %s", [user]).fetchall()
    assert logged == [(f"TABLE {table}", "42501")]


def test_addresses_are_logged_without_their_secrets(server, new_user):
    with log_in(server, new_user()) as own:
        own.execute("SELECT 'https://host/a.csv?sig=hunter2', 'postgresql://etl:hunter2@host/db'")
        logged = own.execute("SELECT sql FROM sys.queries").fetchall()
    assert logged == [("SELECT 'https://host/a.csv?...', 'postgresql://...@host/db'",)]


def test_no_setting_makes_a_role_admin(server, new_user):
    user = new_user()
    with log_in(server, user) as own:
        with pytest.raises(InsufficientPrivilege):
            own.execute("SET ROLE admin")
        own.execute("SELECT set_config('role', 'admin', false)")
        with pytest.raises(InsufficientPrivilege):
            own.execute("CREATE ROLE mole")
    with log_in(server, user, options="-c role=admin") as own, pytest.raises(InsufficientPrivilege):
        own.execute("CREATE ROLE mole")


def test_a_prepared_statement_loses_a_revoked_right(server, db, new_user, table):
    user = new_user()
    db.execute(f"CREATE TABLE {table} AS SELECT 1 AS n; GRANT SELECT ON {table} TO {user}")
    with log_in(server, user) as own:
        query = f"SELECT n FROM {table} WHERE n = %s"
        for _ in range(3):
            assert own.execute(query, [1], prepare=True).fetchall() == [(1,)]
        db.execute(f"REVOKE SELECT ON {table} FROM {user}")
        with pytest.raises(InsufficientPrivilege):
            own.execute(query, [1], prepare=True)


def test_a_result_that_admin_has_had_is_not_served_to_others(server, db, new_user, table):
    db.execute(f"CREATE TABLE {table} AS SELECT 1 AS n")
    query = f"SELECT sum(n) FROM {table}"
    for _ in range(3):
        assert db.execute(query).fetchall() == [(1,)]
    with log_in(server, new_user()) as other, pytest.raises(InsufficientPrivilege):
        other.execute(query)


def test_a_dropped_role_leaves_its_session_nothing(server, db, new_user):
    user = new_user()
    with log_in(server, user) as own:
        db.execute(f"DROP USER {user}; CREATE USER {user} IN ROLE admin")
        with pytest.raises(InsufficientPrivilege):
            own.execute("SELECT * FROM sys.tables")


def test_a_role_sees_and_cancels_only_its_own_sessions(server, db, new_user):
    user = new_user()
    with log_in(server, user) as own, log_in(server, user) as busy, ThreadPoolExecutor(1) as pool:
        assert own.execute("SELECT DISTINCT usename FROM pg_stat_activity").fetchall() == [(user,)]
        assert db.execute("SELECT count(*) FROM pg_stat_activity WHERE usename = %s", [user]).fetchall() == [
            (2,)
        ]
        for function in ("pg_cancel_backend", "pg_terminate_backend"):
            with pytest.raises(InsufficientPrivilege):
                own.execute(f"SELECT {function}({db.info.backend_pid})")
        pid = busy.info.backend_pid
        sleeping = pool.submit(busy.execute, "SELECT pg_sleep(30)")
        while not sleeping.done():
            own.execute(f"SELECT pg_cancel_backend({pid})")
            time.sleep(0.05)
        assert isinstance(sleeping.exception(), QueryCanceled)


def test_each_role_sees_its_own_queries(server, db, new_user):
    user = new_user()
    with log_in(server, user) as own:
        own.execute("SELECT * FROM generate_series(1, %s::int)", [3])
        own.execute("CREATE TEMP TABLE t AS VALUES (1), (2)")
        for failing in ("SELECT 1 / 0", "SELEC"):
            with pytest.raises(psycopg.Error):
                own.execute(failing)
        columns = "SELECT role, sql, rows, sqlstate, duration >= interval '0' FROM sys.queries"
        seen = own.execute(f"{columns} ORDER BY started_at").fetchall()
    assert seen == [
        (user, "SELECT * FROM generate_series(1, $1::int)", 3, None, True),
        (user, "CREATE TEMP TABLE t AS VALUES (1), (2)", 2, None, True),
        (user, "SELECT 1 / 0", 0, "22012", True),
        (user, "SELEC", 0, "42601", True),
    ]
    assert db.execute(f"{columns} WHERE role = %s ORDER BY started_at LIMIT 4", [user]).fetchall() == seen


def test_a_schedule_runs_as_the_owner(server, db, new_user, table):
    user = new_user()
    db.execute(f"CREATE SCHEMA AUTHORIZATION {user}")
    db.execute(f"CREATE TABLE {table} AS SELECT 1 AS n; GRANT SELECT ON {table} TO {user}")
    with log_in(server, user) as own:
        own.execute(f"CREATE DATAFLOW {user} SCHEDULE ON UPDATE AS s AS (SELECT * FROM {table}) INTO copied")
    db.execute(f"ALTER ROLE {user} NOLOGIN")

    def outcome_of(change: str) -> tuple[str, str | None]:
        ended = (
            "SELECT status, error FROM sys.refreshes WHERE dataflow = %s AND status <> 'running' ORDER BY id"
        )
        before = len(db.execute(ended, [user]).fetchall())
        db.execute(change)
        deadline = time.monotonic() + 30
        while len(refreshes := db.execute(ended, [user]).fetchall()) == before:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return refreshes[before]

    assert outcome_of(f"INSERT INTO {table} VALUES (2)") == ("succeeded", None)
    status, error = outcome_of(f"REVOKE SELECT ON {table} FROM {user}; INSERT INTO {table} VALUES (3)")
    db.execute(f"DROP DATAFLOW {user}")
    assert status == "failed"
    assert "permission denied" in str(error)


def test_psql_lists_roles_and_privileges(server, db, new_user, table):
    user = new_user()
    db.execute(f"CREATE TABLE {table} (n int); GRANT SELECT ON {table} TO {user}")
    db.execute(f"ALTER DEFAULT PRIVILEGES IN SCHEMA gold GRANT INSERT ON TABLES TO {user}")
    for command, expected in [
        (r"\du", user),
        (rf"\dp {table}", f"{user}=r/admin"),
        (r"\ddp", f"{user}=a/admin"),
    ]:
        shown = subprocess.run(
            ["psql", "-X", server.url, "-c", command], capture_output=True, text=True, check=False
        )
        assert expected in shown.stdout, shown.stderr
