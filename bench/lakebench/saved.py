"""Keeps a result for each workload and scale in a JSON file, so that separate runs make one report."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lakebench.measure import Memory, Peer, Result, Timing


def load(file: Path) -> list[Result]:
    return [_result(**fields) for fields in json.loads(file.read_text())]


def add(file: Path, result: Result) -> None:
    results = {old.title: old for old in (load(file) if file.exists() else [])} | {result.title: result}
    lines = (json.dumps(asdict(kept)) for kept in results.values())
    file.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def _result(lakewire: Any, peers: Any, memory: Any, **rest: Any) -> Result:
    return Result(
        lakewire=Timing(**lakewire),
        peers=[Peer(peer["name"], Timing(**peer["timing"]), peer["target"]) for peer in peers],
        memory=memory and Memory(**memory),
        **rest,
    )
