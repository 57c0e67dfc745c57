"""The scripts in sql-tests/postgres, which the Rust harness runs on Lakewire, hold on PostgreSQL too."""

from pathlib import Path

import pytest

from differential.replies import ask
from differential.scripts import fault, records
from lakebench.server import Connection

SCRIPTS = sorted((Path(__file__).parents[1] / "postgres").glob("*.slt"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_script_holds_on_postgres(postgres: Connection, script: Path) -> None:
    faults = [
        f"{script.name}:{record.line}: {record.sql}\n{found}"
        for record in records(script)
        if (found := fault(record, ask(postgres, record.sql)))
    ]
    if faults:
        pytest.fail("\n\n".join(faults), pytrace=False)
