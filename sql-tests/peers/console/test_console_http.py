"""The HTTP port as orchestrators and monitors call it, and what it refuses."""

import ssl
from dataclasses import replace

import pytest

from console.client import Client, admin_of
from flows.gate import Gate
from flows.history import eventually
from lakebench.server import Server

ONE = {"sql": "SELECT 1"}


def test_sql_gives_a_line_for_each_thing_that_happens(admin):
    assert admin.sql(
        "SELECT $1::integer + n AS n, NULL::text AS t FROM generate_series(1, 3) n",
        parameters=[10],
        max_rows=2,
    ) == [
        {"columns": [{"name": "n", "type": "integer"}, {"name": "t", "type": "text"}]},
        {"rows": [["11", None], ["12", None]]},
        {"done": "SELECT 2", "capped": True},
        {"end": True},
    ]


@pytest.mark.parametrize(("script", "sqlstate"), [("{}; SELECT 1 / 0", "22012"), ("BEGIN; {}", "25001")])
def test_a_script_that_does_not_end_well_leaves_nothing(admin, table, script, sqlstate):
    assert admin.sql(script.format(f"CREATE TABLE {table} (n integer)"))[-1]["error"]["sqlstate"] == sqlstate
    assert admin.sql(f"TABLE {table}")[-1]["error"]["sqlstate"] == "42P01"


def test_a_download_cannot_write(admin, db, table):
    db.execute(f"CREATE TABLE {table} AS SELECT 1 AS n")
    reply = admin.send("POST", "/api/csv", {"sql": f"DELETE FROM {table}"})
    assert (reply.status, reply.json()["error"]["sqlstate"]) == (422, "25006")
    assert db.execute(f"TABLE {table}").fetchall() == [(1,)]


def test_a_refresh_takes_parameters_and_reports_how_it_ended(admin, db, table):
    db.execute(f"""CREATE DATAFLOW {table} (d integer DEFAULT 1, note text DEFAULT '') AS
        s AS (SELECT 6 / $d AS n, $note AS note) INTO {table}""")
    path = f"/api/dataflows/{table}/refresh"
    done = admin.send("POST", path, {"wait": True, "parameters": {"d": 2, "note": "it's"}})
    assert (done.status, done.json()["status"]) == (200, "succeeded")
    assert [one["destination"] for one in done.json()["tables"]] == [f"public.{table}"]
    assert db.execute(f"TABLE {table}").fetchall() == [(3, "it's")]

    failed = admin.send("POST", path, {"wait": True, "parameters": {"d": 0}})
    assert (failed.status, failed.json()["status"], failed.json()["error"]["sqlstate"]) == (
        422,
        "failed",
        "22012",
    )
    assert f'lakewire_dataflow_failed{{dataflow="{table}"}} 1' in admin.send("GET", "/metrics").text
    assert admin.send("POST", "/api/dataflows/missing/refresh").status == 404
    assert admin.send("POST", path, {"wiat": True}).status == 422


def test_a_refresh_outlives_its_request(admin, db, postgres, table):
    gate = Gate(db, postgres)
    db.execute(f"CREATE DATAFLOW {table} AS s AS ({gate.query}) INTO {table} WITH NO DATA")
    with gate:
        started = admin.send("POST", f"/api/dataflows/{table}/refresh")
        job = started.headers["Location"]
        assert (started.status, admin.send("GET", job).json()["status"]) == (202, "running")
    eventually(lambda: admin.send("GET", job).json()["status"] == "succeeded")
    assert db.execute(f"TABLE {table}").fetchall() == [(1,)]


def test_metrics_name_nothing_without_a_login(admin):
    public = Client(admin.port).send("GET", "/metrics").text
    assert "lakewire_sessions" in public
    assert "demo" not in public
    rows = 'lakewire_table_rows{schema_name="silver",table_name="demo_sales"} 31'
    assert rows in admin.send("GET", "/metrics").text


@pytest.mark.parametrize("path", ["/api/sql", "/api/csv", "/api/dataflows/demo/refresh"])
def test_a_call_needs_the_password(admin, path):
    for stranger in [Client(admin.port), replace(admin, password="wrong"), replace(admin, role="nobody")]:
        assert stranger.send("POST", path, ONE).status == 401


def test_a_cookie_is_kept_from_scripts_and_dies_at_logout(admin):
    browser = Client(admin.port)
    given = browser.send("POST", "/api/login", {"user": "admin", "password": admin.password}).headers[
        "Set-Cookie"
    ]
    assert {"HttpOnly", "SameSite=Strict"} <= set(given.split("; "))
    cookie = {"Cookie": given.split(";")[0]}
    assert browser.send("POST", "/api/sql", ONE, cookie).status == 200
    browser.send("DELETE", "/api/login", None, cookie)
    assert browser.send("POST", "/api/sql", ONE, cookie).status == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Host": "other.test"}, 421),
        ({"Host": "localhost.other.test"}, 421),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "lake.test", "Origin": "http://lake.test"}, 200),
    ],
)
def test_other_sites_and_host_names_are_refused(admin, headers, status):
    assert admin.send("POST", "/api/sql", ONE, headers).status == status


def test_the_page_has_a_policy_and_is_cached_by_its_content(admin):
    first = Client(admin.port).send("GET", "/")
    assert "default-src 'none'; script-src 'self';" in first.headers["Content-Security-Policy"]
    assert Client(admin.port).send("GET", "/", None, {"If-None-Match": first.headers["ETag"]}).status == 304


def test_tls_is_required_where_the_sql_port_requires_it(binary, tmp_path):
    (tmp_path / "files").mkdir()
    with Server(binary, tmp_path, tmp_path / "files", ["--require-tls"]) as server:
        plain = admin_of(server)
        secure = replace(
            plain, tls=ssl.create_default_context(cafile=tmp_path / "warehouse" / "tls" / "cert.pem")
        )
        assert plain.send("GET", "/health").json()["status"] == "ok"
        assert plain.send("GET", "/").headers["Location"] == f"{secure.address}/"
        assert plain.send("POST", "/api/sql", ONE).status == 403
        assert secure.sql("SELECT 1")[1] == {"rows": [["1"]]}
        login = secure.send("POST", "/api/login", {"user": "admin", "password": plain.password})
        assert login.headers["Set-Cookie"].endswith("; Secure")
