"""Each workload times Lakewire, checks its answers, then times the peers while Lakewire is stopped."""

from collections.abc import Callable, Iterator

from lakebench.context import Bench
from lakebench.measure import Result
from lakebench.workloads import (
    beyond_memory,
    clients,
    commits,
    export,
    formats,
    incremental,
    ingest,
    merge,
    navigator,
    queries,
    slow_client,
    small_query,
    small_refresh,
    tpcds,
    unpivot,
)

WORKLOADS: dict[str, Callable[[Bench], Iterator[Result]]] = {
    "dashboard": queries.dashboard,
    "tpch": queries.tpch,
    "tpcds": tpcds.run,
    "clients": clients.run,
    "beyond-memory": beyond_memory.run,
    "ingest": ingest.run,
    "ingest-memory": ingest.memory,
    "workbook": formats.workbook,
    "json-lines": formats.json_lines,
    "small-files": formats.small_files,
    "unpivot": unpivot.run,
    "merge": merge.run,
    "incremental": incremental.run,
    "commits": commits.run,
    "export": export.run,
    "slow-client": slow_client.run,
    "navigator": navigator.run,
    "small-query": small_query.run,
    "small-refresh": small_refresh.run,
}

# These take gigabytes of disk, so they run only when named.
ON_REQUEST = {"ingest-memory"}
