"""psql's describe commands, its \\copy and its tab completion."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pexpect
import pytest

from lakebench import postgres
from lakebench.server import Server

OBJECTS = """
    CREATE SCHEMA museum;
    CREATE TABLE museum.artists (id integer PRIMARY KEY, name varchar(40) NOT NULL);
    CREATE TABLE museum.paintings (
        id bigint PRIMARY KEY,
        artist integer REFERENCES museum.artists (id),
        price numeric(12,2) DEFAULT 0 CONSTRAINT not_negative CHECK (price >= 0)
    );
    CREATE VIEW museum.bargains AS SELECT id FROM museum.paintings WHERE price < 100;
    CREATE MATERIALIZED VIEW museum.totals AS SELECT count(*) AS works FROM museum.paintings;
    COMMENT ON TABLE museum.paintings IS 'On the walls';
    COMMENT ON COLUMN museum.paintings.price IS 'In euros';
"""

DESCRIPTIONS = {
    r"\l": ["|admin|UTF8|"],
    r"\dn": ["museum|admin"],
    r"\du": ["admin|Superuser"],
    r"\dt museum.*": ["museum|artists|table|admin", "museum|paintings|table|admin"],
    r"\dt+ museum.paint*": ["|On the walls"],
    r"\dv museum.*": ["museum|bargains|view|admin"],
    r"\dm museum.*": ["museum|totals|materialized view|admin"],
    r"\di museum.*": ["museum|artists_pkey|index|admin|artists"],
    r"\d museum.artists": ["name|character varying(40)||not null|", "Referenced by:"],
    r"\d museum.paintings": [
        "price|numeric(12,2)|||0",
        '"paintings_pkey" PRIMARY KEY',
        '"not_negative" CHECK',
        "FOREIGN KEY (artist) REFERENCES museum.artists(id)",
    ],
    r"\d+ museum.paintings": ["|In euros"],
    r"\d+ museum.bargains": ["id|bigint", "View definition:"],
    r"\d museum.totals": ["works|bigint"],
}

COMPLETIONS = {
    "SELECT * FROM muse": "um.",
    "SELECT * FROM museum.pain": "tings",
    "UPDATE museum.paintings SET pri": "ce",
    "DROP VIEW museum.bar": "gains",
    r"\dt museum.artis": "ts",
    "SET statement_t": "imeout",
}


@pytest.fixture(scope="module")
def url(shared_server: Server) -> Iterator[str]:
    with shared_server.connect() as db:
        db.execute(OBJECTS)
        yield shared_server.url
        db.execute("DROP SCHEMA museum CASCADE")


def psql(url: str, command: str) -> str:
    options = ["-XAq", "-v", "ON_ERROR_STOP=1", "-c", command]
    done = subprocess.run([postgres.program("psql"), *options, url], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("command", DESCRIPTIONS)
def test_describe(url: str, command: str) -> None:
    shown = psql(url, command)
    assert [text for text in DESCRIPTIONS[command] if text not in shown] == [], shown


def test_copy_in_and_out(url: str, tmp_path: Path) -> None:
    given, written = tmp_path / "in.csv", tmp_path / "out.csv"
    given.write_text('id,name\n1,"Kahlo, Frida"\n2,Dürer\n')
    psql(url, rf"\copy museum.artists from '{given}' csv header")
    psql(url, rf"\copy (SELECT * FROM museum.artists ORDER BY id) to '{written}' csv header")
    assert written.read_text() == given.read_text()


@pytest.mark.parametrize("typed", COMPLETIONS)
def test_tab_completion(url: str, typed: str) -> None:
    env = {**os.environ, "PSQL_HISTORY": os.devnull, "INPUTRC": os.devnull, "TERM": "dumb"}
    with pexpect.spawn(str(postgres.program("psql")), ["-X", url], env=env, timeout=15) as terminal:
        terminal.expect_exact("=# ")
        terminal.send(f"{typed}\t")
        terminal.expect_exact(typed + COMPLETIONS[typed])
