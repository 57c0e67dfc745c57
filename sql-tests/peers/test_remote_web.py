"""Web addresses as sources: what servers really do, and what must never reach a table or an error."""

import gzip
import io
from dataclasses import replace
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import website
from lakebench.server import Connection, Server
from website import Reply, Website, redirect

CSV = Reply(b"id,qty\n1,10\n2,20\n")
SECRET = "hunter2hunter2"


def total(db: Connection, url: str, reader: str = "read_csv") -> int:
    [(found,)] = db.execute(f"SELECT sum(qty) FROM {reader}('{url}')").fetchall()
    return int(found)


def refresh(db: Connection, table: str) -> tuple[str, int]:
    db.execute(f"REFRESH DATAFLOW {table}")
    steps = f"SELECT mode FROM sys.refresh_steps WHERE step = '{table}' ORDER BY refresh_id DESC LIMIT 1"
    [(mode, found)] = db.execute(f"SELECT ({steps}), sum(qty) FROM {table}").fetchall()
    return mode, int(found)


def load(db: Connection, table: str, url: str) -> None:
    db.execute(f"CREATE DATAFLOW {table} AS {table} AS (SELECT * FROM read_csv('{url}')) INTO {table}")


def test_a_file_needs_no_length_no_ranges_and_no_right_type(db: Connection, site: Website) -> None:
    parquet = io.BytesIO()
    pq.write_table(pa.table({"qty": [10, 20]}), parquet)
    packed = gzip.compress(CSV.body)
    assert (
        total(db, site.serve("/a.parquet", Reply(parquet.getvalue(), has_length=False)), "read_parquet") == 30
    )
    assert total(db, site.serve("/export", replace(CSV, headers={"Content-Type": "text/html"}))) == 30
    assert total(db, site.serve("/a b.csv.gz", Reply(packed))) == 30
    assert total(db, site.serve("/b.csv", Reply(packed, headers={"Content-Encoding": "gzip"}))) == 30


def test_a_query_string_is_sent_but_not_shown(db: Connection, site: Website) -> None:
    url = site.serve("/a.csv", CSV)
    query = f"SELECT DISTINCT filename FROM read_csv('{url}?key={SECRET}', filename => true)"
    assert db.execute(query).fetchall() == [(url,)]
    assert {request.target for request in site.requests} == {f"/a.csv?key={SECRET}"}


def test_credentials_follow_a_redirect_only_within_their_origin(
    binary: Path, tmp_path: Path, site: Website
) -> None:
    server = Server(binary, tmp_path / "server", tmp_path, LAKEWIRE_SECRET_KEY=SECRET)
    with server, server.connect() as db, website.running() as other:
        options = "header_x_api_key = env('LAKEWIRE_SECRET_KEY'), query = 'token=t'"
        db.execute(f"CREATE CONNECTION api FOR '{site.url}/v1' WITH ({options})")
        site.serve("/moved", redirect(other.serve("/a.csv", CSV)))
        assert total(db, site.serve("/v1/a", redirect("/moved"))) == 30
        assert total(db, site.serve("/v10/a.csv", CSV)) == 30
    sent = {(request.target, request.headers.get("x-api-key")) for request in site.requests + other.requests}
    assert sent == {("/v1/a?token=t", SECRET), ("/moved", SECRET), ("/a.csv", None), ("/v10/a.csv", None)}


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(b"\n<!DOCTYPE html>\n<p>Sign in</p>"), "an HTML page"),
        (Reply(SECRET.encode(), 404), "404 Not Found"),
        (Reply(status=403), "CREATE CONNECTION"),
        (Reply(status=503), "503 Service Unavailable"),
        (Reply(b"id,qty\n" + b"3,5\n" * 1000, is_cut_short=True), "cut short"),
        (redirect(f"/a.csv?key={SECRET}"), "redirects more than"),
    ],
    ids=["page", "missing", "forbidden", "down", "half", "loop"],
)
def test_a_bad_answer_is_an_error_and_the_table_keeps_its_rows(
    server: Server, db: Connection, table: str, site: Website, reply: Reply, message: str
) -> None:
    url = site.serve("/a.csv", CSV)
    load(db, table, f"{url}?key={SECRET}")
    site.serve("/a.csv", reply)
    with pytest.raises(psycopg.Error, match=message) as failure:
        db.execute(f"REFRESH DATAFLOW {table}")
    assert url in str(failure.value)
    history = db.execute("SELECT error FROM sys.refreshes").fetchall()
    assert SECRET not in f"{failure.value} {history} {server.log.read_text()}"
    assert db.execute(f"SELECT sum(qty) FROM {table}").fetchall() == [(30,)]


def test_a_passing_failure_is_retried(db: Connection, site: Website) -> None:
    assert total(db, site.serve("/a.csv", Reply(status=503), replace(CSV, is_cut_short=True), CSV)) == 30


def test_a_silent_server_times_out(db: Connection, table: str, site: Website) -> None:
    db.execute(f"CREATE CONNECTION {table} FOR '{site.url}' WITH (timeout = '100ms')")
    with pytest.raises(psycopg.Error, match="did not answer in time"):
        total(db, site.serve("/a.csv", replace(CSV, delay=5)))
    db.execute(f"DROP CONNECTION {table}")


@pytest.mark.parametrize("has_tags", [False, True])
def test_a_refresh_skips_old_content_and_sees_new(
    db: Connection, table: str, site: Website, has_tags: bool
) -> None:
    def publish(qty: int) -> str:
        # The size and the time stay the same.
        headers = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"} | (
            {"ETag": f'"{qty}"'} if has_tags else {}
        )
        return site.serve("/a.csv", Reply(f"id,qty\n1,{qty}\n".encode(), headers=headers))

    load(db, table, publish(10))
    assert refresh(db, table) == ("skipped", 10)
    assert ("if-none-match" in site.requests[-1].headers) == has_tags
    publish(20)
    assert refresh(db, table) == ("full", 20)
