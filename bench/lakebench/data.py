"""Makes the input files on first use. They depend only on the scale, so they are kept between runs."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

TPCH_TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")


def duck() -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("SET enable_progress_bar = false")
    return db


def folder_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


class Data:
    """The files of one scale, all directly in `root`."""

    def __init__(self, root: Path, scale: float) -> None:
        self.root = root
        self.scale = scale
        root.mkdir(parents=True, exist_ok=True)

    def tpch(self, table: str, kind: str = "parquet") -> Path:
        path = self.root / f"{table}.{kind}"
        if not path.exists():
            generator = Path(sys.executable).with_name("tpchgen-cli")
            with self.making(path) as draft:
                options = ["--quiet", "-s", str(self.scale), "-T", table, "-o", str(draft.parent)]
                subprocess.run([generator, kind, *options], check=True)
        return path

    def from_query(self, name: str, query: str) -> Path:
        """The result of a DuckDB query, in the format that the name's extension gives."""
        path = self.root / name
        if not path.exists():
            with self.making(path) as draft, duck() as db:
                db.execute(f"COPY ({query}) TO '{draft}'")
        return path

    @contextmanager
    def making(self, path: Path) -> Iterator[Path]:
        """Yields where to write `path`, so that an interrupted run leaves no half-made input."""
        print(f"making {path}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=self.root) as folder:
            draft = Path(folder, path.name)
            yield draft
            draft.rename(path)
