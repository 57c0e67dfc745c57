"""Times Lakewire beside DuckDB, Polars, deltalake and PostgreSQL, and checks its answers against DuckDB's.

The exit status is 1 if a workload failed or gave a wrong answer. A missed target is only reported.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

from lakebench import chart, report, saved
from lakebench.context import Bench
from lakebench.data import Data
from lakebench.measure import Result
from lakebench.server import Server
from lakebench.workloads import ON_REQUEST, WORKLOADS

REPOSITORY = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lakewire" / "bench"


def main() -> int:
    args = parse_arguments()
    results, failed = (saved.load(args.show), []) if args.show else measure(args)
    for result in results:
        if args.verbose and result.lakewire.parts:
            report.print_parts(result)
    report.print_summary(results)
    if args.chart:
        args.chart.write_text(chart.draw(results))
    if failed:
        print(f"FAILED: {', '.join(failed)}")
    return 1 if failed else 0


def measure(args: argparse.Namespace) -> tuple[list[Result], list[str]]:
    """The results, and the workloads that failed."""
    binary = args.binary.resolve() if args.binary else build()
    data = Data(CACHE / f"scale-{args.scale:g}", args.scale)
    results: list[Result] = []
    failed: list[str] = []
    with ExitStack() as cleanup:
        # Not the system's temporary folder: that may be in memory, where syncing is free.
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="run-", dir=CACHE)))
        server = Server(binary, scratch / "lakewire", data.root)
        bench = Bench(server, data, scratch, args.runs, args.reuse_peers, cleanup)
        for name in args.only:
            print(f"running {name}", file=sys.stderr)
            start = time.monotonic()
            try:
                # One by one, so that a failure keeps the results before it.
                for result in WORKLOADS[name](bench):
                    result.scale, result.runs = args.scale, args.runs
                    if args.reuse_peers:
                        result.notes.append("the peers' times may be from an earlier run")
                    results.append(result)
                    if args.json:
                        saved.add(args.json, result)
            except Exception:
                failed.append(name)
                print_failure(name, server)
            print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return results, failed


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    option = parser.add_argument
    option("--scale", type=float, default=1.0, help="TPC-H scale; other inputs grow with it (default 1)")
    option("--runs", type=int, default=5, metavar="N", help="timed runs for each median (default 5)")
    option(
        "--only",
        type=lambda names: names.split(","),
        default=[name for name in WORKLOADS if name not in ON_REQUEST],
        metavar="WORKLOAD,...",
        help=f"any of {', '.join(WORKLOADS)}; by default all but {', '.join(ON_REQUEST)}",
    )
    option("--binary", type=Path, metavar="PATH", help="time this binary instead of building a release one")
    option("--json", type=Path, metavar="FILE", help="add the results to this file, in place of older ones")
    option("--show", type=Path, metavar="FILE", help="time nothing, and report the results in this file")
    option("--chart", type=Path, metavar="FILE", help="also draw the ratios here, as SVG")
    option("--reuse-peers", action="store_true", help="take the peers' last times, without loading them")
    option("--verbose", action="store_true", help="show the time of each query")
    args = parser.parse_args()
    if unknown := [name for name in args.only if name not in WORKLOADS]:
        parser.error(f"unknown workload {', '.join(unknown)}; choose from {', '.join(WORKLOADS)}")
    if args.runs < 1 or args.scale < 0.01:
        parser.error("--runs must be at least 1, and --scale at least 0.01")
    for file in (args.binary, args.show):
        if file and not file.is_file():
            parser.error(f"{file} is not a file")
    return args


def build() -> Path:
    command = ["cargo", "build", "--release", "--bin", "lakewire", "--message-format=json-render-diagnostics"]
    done = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit("the release build failed")
    # Cargo says where the binary is, wherever its target folder was configured to be.
    messages = map(json.loads, done.stdout.splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def print_failure(workload: str, server: Server) -> None:
    print(f"{workload} failed:\n{traceback.format_exc()}", file=sys.stderr)
    if server.log.exists():
        last_lines = server.log.read_text(errors="replace").splitlines()[-10:]
        print("the server's log ends:", *last_lines, sep="\n  ", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
