"""What a server answers to SQL over the simple query protocol, in the server's own text."""

from dataclasses import dataclass, field

from psycopg import pq

from lakebench.server import Connection

Row = tuple[str | None, ...]


@dataclass
class Reply:
    # Each column's name and type OID.
    columns: list[tuple[str, int]] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    count: int = 0
    sqlstate: str | None = None
    message: str = ""


def ask(db: Connection, sql: str) -> Reply:
    result = db.pgconn.exec_(sql.encode())
    if result.status == pq.ExecStatus.FATAL_ERROR:
        sqlstate = _text(result.error_field(pq.DiagnosticField.SQLSTATE))
        if sqlstate is None:
            raise ConnectionError(f"{result.get_error_message()}\n{sql}")
        return Reply(sqlstate=sqlstate, message=result.get_error_message())
    places = range(result.nfields)
    return Reply(
        columns=[(_text(result.fname(place)) or "", result.ftype(place)) for place in places],
        rows=[
            tuple(_text(result.get_value(row, place)) for place in places) for row in range(result.ntuples)
        ],
        count=result.command_tuples or 0,
    )


def _text(value: bytes | None) -> str | None:
    return None if value is None else value.decode()
