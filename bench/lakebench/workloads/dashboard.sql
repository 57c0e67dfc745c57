-- The visuals of a sales report on the TPC-H tables. Names in braces are its slicers.

-- name: totals
SELECT sum(l_extendedprice * (1 - l_discount)) AS revenue, sum(l_quantity) AS units, count(*) AS lines
FROM lineitem
WHERE l_shipdate >= {period_start} AND l_shipdate < {period_end};

-- name: by_month
SELECT extract(year FROM l_shipdate) AS y, extract(month FROM l_shipdate) AS m, sum(l_extendedprice) AS gross
FROM lineitem
WHERE l_shipmode = '{ship_mode}' AND l_shipdate >= {period_start}
GROUP BY 1, 2;

-- name: by_nation
SELECT n_name, sum(o_totalprice) AS amount, count(*) AS order_count
FROM orders
JOIN customer ON c_custkey = o_custkey
JOIN nation ON n_nationkey = c_nationkey
JOIN region ON r_regionkey = n_regionkey
WHERE r_name = '{region}' AND o_orderdate >= {period_start} AND o_orderdate < {period_end}
GROUP BY n_name;

-- name: by_brand
SELECT p_brand, sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM lineitem
JOIN part ON p_partkey = l_partkey
WHERE l_shipmode = '{ship_mode}' AND l_shipdate >= {period_start} AND l_shipdate < {period_end}
GROUP BY p_brand;

-- name: by_supplier_nation
SELECT n_name, l_returnflag, sum(l_quantity) AS units, avg(l_discount) AS discount
FROM lineitem
JOIN supplier ON s_suppkey = l_suppkey
JOIN nation ON n_nationkey = s_nationkey
JOIN region ON r_regionkey = n_regionkey
WHERE r_name = '{region}' AND l_shipdate >= {period_start} AND l_shipdate < {period_end}
GROUP BY n_name, l_returnflag;

-- name: by_priority
SELECT o_orderpriority, sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM lineitem
JOIN orders ON o_orderkey = l_orderkey
JOIN customer ON c_custkey = o_custkey
WHERE c_mktsegment = '{segment}' AND o_orderdate >= {period_start} AND o_orderdate < {period_end}
GROUP BY o_orderpriority;

-- name: distinct_customers
SELECT o_orderpriority, count(DISTINCT o_custkey) AS customers
FROM orders
WHERE o_orderdate >= {period_start} AND o_orderdate < {period_end}
GROUP BY o_orderpriority;

-- name: distinct_parts
SELECT count(DISTINCT l_partkey) AS parts, count(DISTINCT l_suppkey) AS suppliers
FROM lineitem
WHERE l_shipmode = '{ship_mode}' AND l_shipdate >= {period_start} AND l_shipdate < {period_end};

-- name: top_customers
SELECT c_name, sum(o_totalprice) AS amount
FROM orders
JOIN customer ON c_custkey = o_custkey
WHERE c_mktsegment = '{segment}' AND o_orderdate >= {period_start} AND o_orderdate < {period_end}
GROUP BY c_name
ORDER BY amount DESC, c_name
LIMIT 10;

-- name: order_lines
SELECT l_linenumber, l_partkey, l_quantity, l_extendedprice, l_shipdate, l_shipmode
FROM lineitem
WHERE l_orderkey = {order_key};
