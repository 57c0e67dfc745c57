"""Seeded damage to statements, files and wire messages gets an answer or a plain error, and never a panic."""

import random
import re
import socket
import struct
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from lakebench.server import Server
from mishaps import raw
from mishaps.effort import FUZZ_CASES
from mishaps.mutation import NUMBERS, mutated, mutated_archive, mutated_bytes

pytestmark = pytest.mark.timeout(90 + FUZZ_CASES // 2)

FIXTURES = Path(__file__).parents[2] / "fixtures"
TABLES = """
    CREATE OR REPLACE TABLE t (id int PRIMARY KEY, name text, q1 numeric(9,2), q2 numeric(9,2), day date);
    INSERT INTO t VALUES (1, 'a', 1.5, NULL, '2024-02-29'), (2, 'é', 2, 3, NULL)"""
# None names a path or an address, so no damage can lead outside the test's own server.
STATEMENTS = [
    "SELECT * EXCLUDE (day) REPLACE (id + 1 AS id) FROM t QUALIFY row_number() OVER (ORDER BY q1 DESC) = 1",
    "SELECT * FROM t UNPIVOT INCLUDE NULLS (v FOR q IN (q1, q2 AS 'second')) ORDER BY 1 LIMIT 3 OFFSET 1",
    "SELECT * FROM t PIVOT (sum(q1) FOR name IN ('a', 'é'))",
    "SELECT name, sum(q1) FROM t VERSION AS OF 0 GROUP BY ROLLUP (name) HAVING count(*) > 0",
    "WITH c AS (SELECT id FROM t) SELECT (SELECT max(id) FROM c WHERE c.id < t.id), ARRAY[1, 2][1] FROM t",
    "SELECT E'a\\n', U&'\\00e9', $x$ b $x$, \"name\" /* c */, substring(name FROM 1 FOR 2) FROM t",
    "INSERT INTO t (id, name) VALUES (3, 'c') ON CONFLICT (id) DO UPDATE SET name = excluded.name",
    "MERGE INTO t USING t s ON t.id = s.id + 1 WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN DO NOTHING",
    "CREATE TABLE u (a varchar(3) NOT NULL DEFAULT 'x', b int CHECK (b > 0)) PARTITIONED BY (a)",
    "ALTER TABLE t ADD COLUMN extra numeric(5, 1) DEFAULT 2",
    "CREATE MATERIALIZED VIEW m (PRIMARY KEY (id)) AS SELECT id FROM t WITH NO DATA",
    """CREATE DATAFLOW f (p int DEFAULT 1) SCHEDULE CRON '0 3 * * 1' AT TIME ZONE 'UTC' WITH (retries = 1) AS
       a AS (SELECT * FROM t WHERE id >= $p) INTO gold.a (CONSTRAINT c CHECK (id > 1) ON MISMATCH DROP),
       b AS (SELECT * FROM a) INTO gold.b MERGE ON (id) SEQUENCE BY (q1) DELETE WHEN (q2 = 0) KEEP HISTORY""",
    "REFRESH DATAFLOW f (p => 2) FULL CASCADE",
    "ALTER DATAFLOW f SCHEDULE EVERY '5 minutes'",
    "OPTIMIZE t ZORDER BY (id); VACUUM t RETAIN 1 HOURS DRY RUN; RESTORE TABLE t TO VERSION AS OF 0",
    "PREPARE p (int) AS SELECT $1; EXECUTE p (1); DEALLOCATE p",
    "DECLARE c CURSOR FOR SELECT * FROM t; FETCH FORWARD 1 FROM c; CLOSE c",
    "SAVEPOINT s; SET LOCAL TIME ZONE 'Europe/Oslo'; ROLLBACK TO s; EXPLAIN (ANALYZE) SUMMARIZE t",
]
LITERALS = {
    "timestamptz": "2024-02-29 23:59:59.123456+05:30",
    "date": "0044-03-15 BC",
    "time": "11:59:59.5 PM",
    "interval": "1 year 2 mons -3 days 04:05:06.7",
    "numeric(20,4)": "-12345.6789e2",
    "uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    "bytea": "\\x00ff41",
    "jsonb": '{"a": [1.5e3, "\\u00e9", null], "b": {"c": true}}',
    "text[]": '{a,"b \\" c",NULL}',
}
FILES = {
    "csv": [
        b'id,name,sum,day\r\n1,"a, ""b""\nc",1.50,2024-02-29\r\n2,\xc3\xa9,-3e2,2024-03-01 10:00:00+01\r\n',
        b"Report\n\nid;price;day\n1;1.234,50;31.12.2024\n2;(7,00);01.01.2025\nTotal;;\n",
        "id\tname\n1\té\n".encode("utf-16"),
    ],
    "json": [
        b'{"id": 1, "tags": ["a", "\\u00e9"], "at": {"x": 1.5e3, "day": "2024-02-29"}}\n{"id": null}\n',
        b'[{"id": 1, "lines": [{"n": 1}, {"n": 2.5}]}, {"id": "2", "ok": true}]',
    ],
    "xlsx": [path.read_bytes() for path in sorted((FIXTURES / "excel").glob("*.*"))],
}
LOGIN = struct.pack("!I", 3 << 16) + b"user\0admin\0database\0lakehouse\0options\0-c TimeZone=UTC\0\0"


def bound(types, values):
    """The messages that run a query on these binary values, in pieces."""
    selected = ", ".join(f"${number + 1}::{name}" for number, name in enumerate(types))
    sized = b"".join(struct.pack("!I", len(value)) + value for value in values)
    return [
        (b"P", f"s\0SELECT {selected}\0".encode() + b"\0\0"),
        (b"B", b"p\0s\0" + struct.pack("!HHH", 1, 1, len(values)) + sized + struct.pack("!HH", 1, 1)),
        (b"D", b"Pp\0"),
        (b"E", b"p\0" + struct.pack("!I", 1)),
        (b"C", b"Ss\0"),
        (b"S", b""),
    ]


def copied(options, content):
    return [(b"Q", f"COPY t (id, name) FROM STDIN {options}\0".encode()), (b"d", content), (b"c", b"")]


CONVERSATIONS = [
    bound(["int", "text", "numeric(9,2)"], [b"\0\0\0\1", b"abc", struct.pack("!6H", 2, 0, 0, 2, 12, 5000)]),
    bound(["timestamptz", "interval", "date", "jsonb"], [bytes(8), bytes(16), bytes(4), b'\1{"a": 1}']),
    bound(["int[]"], [struct.pack("!7I", 1, 0, 23, 1, 1, 4, 7)]),
    copied("", b"5\ta\\tb\\x41\n6\t\\N\n\\.\n"),
    copied("(FORMAT csv, HEADER)", b'id,name\n5,"a ""b"""\n'),
    copied("(FORMAT binary)", b"PGCOPY\n\xff\r\n\0" + struct.pack("!IIHIIIch", 0, 0, 2, 4, 5, 1, b"a", -1)),
]


@pytest.fixture
def server(binary, tmp_path):
    with Server(binary, tmp_path / "server", tmp_path, ["--memory-limit", "256MiB"]) as server:
        with server.connect() as db:
            db.execute(TABLES)
        yield server
        with server.connect() as db:
            assert db.execute("SELECT 1").fetchall() == [(1,)]
        assert "panicked" not in server.log.read_text(errors="replace")


@pytest.fixture
def chance(pytestconfig):
    return random.Random(pytestconfig.getoption("seed"))


def assert_answered(db, cases):
    """Takes each statement with what to show of it. Some must pass and some fail, or they show little."""
    codes, faults = set(), []
    db.execute("SET statement_timeout = '5s'")
    for sql, shown in cases:
        db.execute("BEGIN")
        result = db.pgconn.exec_(sql)
        code = result.error_field(psycopg.pq.DiagnosticField.SQLSTATE)
        assert not db.closed, shown
        codes.add(code)
        if code == b"XX000":
            faults.append((shown, result.error_message))
        db.execute("ROLLBACK")
    assert faults == []
    assert None in codes
    assert len(codes) > 1


def test_statements(db, chance):
    tokenized = [re.findall(r"'[^']*'|[\w$]+|=>|>=|\S", statement) for statement in STATEMENTS]
    extras = [[token] for tokens in tokenized for token in tokens] + [[number] for number in NUMBERS] * 8
    texts = (" ".join(mutated(chance, chance.choice(tokenized), extras)) for _ in range(4 * FUZZ_CASES))
    assert_answered(db, ((text.encode(), text) for text in texts))


def test_literals(db, chance):
    def cases():
        for name, text in chance.choices(list(LITERALS.items()), k=2 * FUZZ_CASES):
            sql = b"SELECT $q$%b$q$::%b" % (mutated_bytes(chance, text.encode()), name.encode())
            yield sql, sql

    assert_answered(db, cases())


@pytest.mark.parametrize("kind", FILES)
def test_files(server, db, chance, kind):
    damage = mutated_archive if kind == "xlsx" else mutated_bytes

    def cases():
        for number in range(FUZZ_CASES):
            path = server.files / f"{number}.{kind}"
            path.write_bytes(damage(chance, chance.choice(FILES[kind])))
            yield f"SELECT * FROM read_{kind}('{path.name}')".encode(), path

    assert_answered(db, cases())


def answer_to(wire, sent):
    # The server hangs up on some, perhaps before all is sent.
    with suppress(OSError):
        wire.sendall(sent)
        wire.settimeout(0.2)
        answer = b""
        with suppress(TimeoutError):
            while piece := wire.recv(1 << 16):
                answer += piece
        return answer
    return b""


def test_wire_messages(server, chance):
    answers = b""
    for _ in range(FUZZ_CASES):
        messages = list(chance.choice(CONVERSATIONS))
        at = chance.choice([1, 1, chance.randrange(len(messages))])
        messages[at] = messages[at][0], mutated_bytes(chance, messages[at][1])
        if chance.random() < 0.2:
            messages = mutated(chance, messages, CONVERSATIONS)
        sent = b"".join(raw.message(*message) for message in messages)
        sent = mutated_bytes(chance, sent) if chance.random() < 0.1 else sent
        with raw.logged_in(server) as wire:
            answer = answer_to(wire, raw.query("BEGIN") + sent + raw.message(b"X"))
        assert b"CXX000\0" not in answer, sent
        answers += answer
    assert b"SELECT 1\0" in answers
    assert b"C08P01\0" in answers


def test_login_messages(server, chance):
    answers = set()
    for _ in range(FUZZ_CASES):
        proof = b"n,,n=,r=abcdefghijklmnop"
        bodies = [LOGIN, b"SCRAM-SHA-256\0" + struct.pack("!I", len(proof)) + proof]
        at = chance.randrange(len(bodies))
        bodies[at] = mutated_bytes(chance, bodies[at])
        with raw.connected(server) as wire:
            wire.sendall(raw.message(b"", bodies[0]) + raw.message(b"p", bodies[1]))
            with suppress(OSError):
                wire.shutdown(socket.SHUT_WR)
            answer = raw.until_closed(wire)
        assert raw.message(b"R", bytes(4)) not in answer, bodies
        answers.add(answer[:1])
    assert answers >= {b"R", b"E"}
