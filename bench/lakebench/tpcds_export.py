"""Writes TPC-DS's tables and queries into a folder. A script, for the DuckDB that has the generator."""

import json
import sys
from pathlib import Path

import duckdb


def main(packages: Path, scale: float, folder: Path) -> None:
    [extension] = packages.rglob("tpcds.duckdb_extension")
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        db.execute(f"SET enable_progress_bar = false; LOAD '{extension}'; CALL dsdgen(sf = {scale})")
        for (table,) in db.execute("SHOW TABLES").fetchall():
            db.execute(f"COPY {table} TO '{folder / table}.parquet'")
        queries = db.execute(
            "SELECT 'q' || query_nr, query FROM tpcds_queries() ORDER BY query_nr"
        ).fetchall()
    (folder / "queries.json").write_text(json.dumps(dict(queries)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3]))
