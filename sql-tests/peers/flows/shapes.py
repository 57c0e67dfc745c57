"""Queries over the inputs `{a}` and `{b}`, which have the columns k bigint, g text, v bigint and f double.

No shape filters, joins or groups on `f`, since a sum of floats depends on the order of its terms.
"""

JOINED = "coalesce(x.k, y.k) AS k, coalesce(y.g, x.g) AS g, x.v + coalesce(y.v, 1) AS v, y.f"

# These give the columns of their inputs, so one can feed another.
CHAINABLE = {
    "copy": "SELECT * FROM {a} x",
    "projection": "SELECT k + 1 AS k, upper(g) AS g, v * 2 AS v, f / 3 AS f FROM {a} x",
    "lossy_projection": "SELECT k % 7 AS k, g, nullif(v / 5, 0) AS v, 0.5::float8 AS f FROM {a} x",
    "filter": "SELECT * FROM {a} x WHERE v > 2 OR g IS NULL",
    "unpivot": """SELECT k, g, v, f FROM (SELECT k, f, v AS low, v + k AS high FROM {a} x) wide
        UNPIVOT (v FOR g IN (low, high))""",
    "unpivot_nulls": """SELECT k, g, v, f FROM (SELECT k, f, v AS low, v + k AS high FROM {a} x) wide
        UNPIVOT INCLUDE NULLS (v FOR g IN (* EXCLUDE (k, f)))""",
    "union_all": "SELECT * FROM {a} x UNION ALL SELECT * FROM {b} y WHERE v <> 3",
    "union_constant": "SELECT * FROM {a} x UNION ALL SELECT 1, 'a', 1, 0.5",
    "inner_join": f"SELECT {JOINED} FROM {{a}} x JOIN {{b}} y ON x.k = y.k",
    "left_join": f"SELECT {JOINED} FROM {{a}} x LEFT JOIN {{b}} y ON x.k = y.k",
    "right_join": f"SELECT {JOINED} FROM {{a}} x RIGHT JOIN {{b}} y ON x.k = y.k",
    "full_join": f"SELECT {JOINED} FROM {{a}} x FULL JOIN {{b}} y ON x.k = y.k",
    "filtered_join": f"SELECT {JOINED} FROM {{a}} x LEFT JOIN {{b}} y ON x.k = y.k AND x.v < y.v",
    "two_key_join": "SELECT k, g, x.v, y.f FROM {a} x FULL JOIN {b} y USING (k, g)",
    "null_key_join": f"SELECT {JOINED} FROM {{a}} x JOIN {{b}} y ON x.k IS NOT DISTINCT FROM y.k",
    "self_join": f"SELECT {JOINED} FROM {{a}} x JOIN {{a}} y ON x.k = y.k + 1",
    "outer_self_join": f"SELECT {JOINED} FROM {{a}} x LEFT JOIN {{a}} y ON x.k = y.v",
    "semi_join": "SELECT x.* FROM {a} x LEFT SEMI JOIN {b} y ON x.k = y.k AND y.v > 3",
    "anti_join": "SELECT x.* FROM {a} x LEFT ANTI JOIN {b} y ON x.k = y.k AND y.v > x.v",
    "right_anti_join": "SELECT y.* FROM {a} x RIGHT ANTI JOIN {b} y ON x.k = y.k",
    "exists": "SELECT * FROM {a} x WHERE EXISTS (SELECT 1 FROM {b} y WHERE y.k = x.k AND y.g = x.g)",
    "grouped_sum": "SELECT k, g, sum(v)::bigint AS v, sum(f) AS f FROM {a} x GROUP BY k, g",
    "grouped_count": "SELECT k, 'n' AS g, count(*) + count(v) AS v, avg(f) AS f FROM {a} x GROUP BY k",
    "grouped_extremes": "SELECT k, min(g) AS g, max(v) AS v, min(f) AS f FROM {a} x GROUP BY k",
    "grouped_expression": "SELECT k / 2 AS k, max(g) AS g, min(v) AS v, max(f) AS f FROM {a} x GROUP BY 1",
    "having": "SELECT k, max(g) AS g, count(*) AS v, sum(f) AS f FROM {a} x GROUP BY k HAVING sum(v) > 6",
    "global": "SELECT count(*) % 20 AS k, min(g) AS g, sum(v)::bigint AS v, avg(f) AS f FROM {a} x",
}

# These have columns of their own, so nothing reads them.
FINAL = {
    "one_column": "SELECT g FROM {a} x",
    "totals": """SELECT g, count(*) AS n, count(v) AS vs, sum(v) AS total, avg(v) AS mean, min(v) AS low,
        max(v) AS high, sum(f) AS fs, avg(f) AS f FROM {a} x GROUP BY g""",
    "keys_left_out": "SELECT count(*) AS n, sum(f) AS f FROM {a} x GROUP BY k",
    "filtered_totals": "SELECT g, sum(v) FILTER (WHERE k < 10) AS v FROM {a} x GROUP BY g",
    "global_of_few": "SELECT count(*) AS n, sum(v) AS v, max(f) AS f FROM {a} x WHERE k = 3",
    "global_having": "SELECT count(*) AS n FROM {a} x HAVING count(*) % 2 = 0",
    "joined_totals": "SELECT y.g, sum(x.v), count(*) FROM {a} x LEFT JOIN {b} y USING (k) GROUP BY 1",
}

# Chainable, and always computed in full.
FULL = {
    "distinct": "SELECT DISTINCT k, g, v, 0.5::float8 AS f FROM {a} x",
    "count_distinct": "SELECT k, min(g) AS g, count(DISTINCT v) AS v, max(f) AS f FROM {a} x GROUP BY k",
    "window": "SELECT k, g, rank() OVER (PARTITION BY g ORDER BY v) AS v, f FROM {a} x",
    "limit": "SELECT k, g, v, 0.5::float8 AS f FROM {a} x ORDER BY v, k, g LIMIT 15",
    "rollup": "SELECT k, g, count(*) AS v, sum(f) AS f FROM {a} x GROUP BY ROLLUP (k, g)",
}

SHAPES = CHAINABLE | FINAL | FULL
