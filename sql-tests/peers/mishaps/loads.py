"""Queries that take hours, each in an operator of its own."""

MANY = "generate_series(1, 1000000000000) AS many (x)"
FEW = "generate_series(1, 100000) AS few (y)"

ENDLESS = f"SELECT count(*) AS n FROM {MANY} WHERE x % 7 = 3"

ENDLESS_KINDS = {
    "filter": ENDLESS,
    "aggregate": f"SELECT x % 1000003, count(*) FROM {MANY} GROUP BY 1",
    "sort": f"SELECT x FROM {MANY} ORDER BY x % 1009, x",
    "window": f"SELECT max(s) FROM (SELECT sum(x) OVER (PARTITION BY x % 1009) AS s FROM {MANY}) t",
    "hash_join": f"SELECT count(*) FROM {MANY} JOIN {FEW} ON x % 2 = y % 2",
    "rejecting_hash_join": f"SELECT count(*) FROM {FEW} JOIN {MANY} ON x % 2 = y % 2 AND x + y < 0",
    "rejecting_loop_join": f"SELECT count(*) FROM {FEW} JOIN {MANY} ON x + y < 0",
    "recursion": "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT max(n) FROM r",
    "write": f"CREATE TABLE never AS SELECT x FROM {MANY}",
}
