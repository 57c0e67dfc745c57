"""What a user sees while a refresh runs, and which steps run at the same time."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pexpect

from flows.gate import Gate
from lakebench import postgres

STEPS = """a AS (SELECT random() AS n) INTO {0}_a, b AS (SELECT 2 AS n) INTO {0}_b,
    c AS (SELECT n FROM a UNION ALL SELECT n FROM b) INTO {0}_c"""


def test_psql_prints_a_notice_for_each_step(server, db, table):
    db.execute(f"CREATE DATAFLOW {table} AS {STEPS.format(table)}")
    command = [postgres.program("psql"), "-XAt", "-c", f"REFRESH DATAFLOW {table}", server.url]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    counts, steps = zip(
        *re.findall(r'^NOTICE:  \[(\d/\d)\] step "(\w)" ', done.stderr, re.MULTILINE), strict=True
    )
    assert counts == ("1/3", "2/3", "3/3")
    assert (sorted(steps), steps[-1]) == (["a", "b", "c"], "c")
    assert len([line for line in done.stdout.splitlines() if f"public.{table}_" in line]) == 3


def test_a_notice_comes_while_later_steps_still_run(binary, server, db, postgres, table):
    gate = Gate(db, postgres)
    db.execute(f"""CREATE DATAFLOW {table} AS quick AS (SELECT random() AS n) INTO {table},
        slow AS (SELECT n FROM {table} UNION ALL {gate.query}) INTO {table}_slow""")
    command = [binary, "run", "--url", server.url, "-c", f"REFRESH DATAFLOW {table}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        with gate:
            heard = run.stderr.readline()
        rest = run.stderr.read()
    assert '[1/2] step "quick" ' in heard
    assert "\x1b" not in heard + rest, "a pipe gets plain lines"


def test_run_draws_a_bar_on_a_terminal(binary, server, db, postgres, table, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    gate = Gate(db, postgres)
    db.execute(f"""CREATE DATAFLOW {table} AS quick AS (SELECT random() AS n) INTO {table},
        slow AS (SELECT n FROM {table} UNION ALL {gate.query}) INTO {table}_slow""")
    arguments = ["run", "--url", server.url, "-c", f"REFRESH DATAFLOW {table}"]
    with gate:
        terminal = pexpect.spawn(str(binary), arguments, encoding="utf-8", dimensions=(24, 120), timeout=60)
        terminal.expect("1/2")
        drawn = terminal.before
    terminal.expect(pexpect.EOF)
    terminal.close()
    assert terminal.exitstatus == 0
    assert "NOTICE" not in drawn
    assert re.search(r"\x1b\[\d*K", drawn + terminal.before), "the line is drawn over"
    assert f"{table}_slow" in terminal.before


def test_independent_steps_run_side_by_side(server, db, postgres, table):
    gate = Gate(db, postgres)
    db.execute(f"""CREATE DATAFLOW {table} AS
        one AS ({gate.query}) INTO {table}_one, other AS ({gate.query}) INTO {table}_other,
        added AS (SELECT one.n + other.n AS n FROM one, other) INTO {table} WITH NO DATA""")
    with ThreadPoolExecutor() as pool, server.connect() as other:
        with gate:
            refresh = pool.submit(other.execute, f"REFRESH DATAFLOW {table}")
            gate.await_waiting(2)
            assert db.execute(f"TABLE {table}").fetchall() == []
        refresh.result()
    assert db.execute(f"TABLE {table}").fetchall() == [(2,)]
