"""Reads and checks sqllogictest records, by the conventions of the Rust harness."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from .replies import Reply


@dataclass
class Record:
    line: int
    header: str
    sql: str
    expected: list[str]


def records(script: Path) -> Iterator[Record]:
    numbered = enumerate(script.read_text().splitlines(), 1)
    for filled, paragraph in groupby(numbered, key=lambda entry: bool(entry[1])):
        lines = list(paragraph)
        while lines and lines[0][1].startswith("#"):
            del lines[0]
        if filled and lines:
            header, *body = (text for _, text in lines)
            end = body.index("----") if "----" in body else len(body)
            yield Record(lines[0][0], header, "\n".join(body[:end]), body[end + 1 :])


def fault(record: Record, reply: Reply) -> str | None:
    """How the reply falls short of the record, if it does."""
    match record.header.split():
        case ["statement" | "query", "error", *words]:
            return _error_fault(" ".join(words), reply)
        case _ if reply.sqlstate:
            return reply.message
        case ["statement", "ok"]:
            return None
        case ["statement", "count", count]:
            return None if reply.count == int(count) else f"counted {reply.count}"
        case ["query", *options] if options[1:] in ([], ["nosort"], ["rowsort"]):
            lines = shown(reply, sort="rowsort" in options)
            same = [line.split() for line in lines] == [line.split() for line in record.expected]
            return None if same else "gave\n" + "\n".join(lines)
    return f"unknown record: {record.header}"


def shown(reply: Reply, sort: bool) -> list[str]:
    rows = [["NULL" if value is None else value or "(empty)" for value in row] for row in reply.rows]
    return [" ".join(row) for row in (sorted(rows) if sort else rows)]


def _error_fault(expected: str, reply: Reply) -> str | None:
    if not reply.sqlstate:
        return "succeeded"
    code = re.fullmatch(r"\(([0-9A-Z]{5})\)", expected)
    matches = code[1] == reply.sqlstate if code else re.search(expected, reply.message)
    return None if matches else f"failed with {reply.sqlstate}: {reply.message}"
