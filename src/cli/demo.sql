-- A sheet of invented sales, with a column for each quarter, goes from bronze to silver to gold.
CREATE OR REPLACE DATAFLOW demo AS
  sheet AS (
    SELECT * FROM (VALUES
      ('North', 'Bikes',   12000, 18500, 21000,  9500),
      ('North', 'Helmets',  1400,  2100,  2600,  1100),
      ('South', 'Bikes',   16500, 17000, 15500, 18000),
      ('South', 'Helmets',  1900,  2000,  1800,  2200),
      ('East',  'Bikes',    8000, 11500, 13000,  7500),
      ('East',  'Helmets',  NULL,   900,  1500,   800),
      ('West',  'Bikes',   14000, 15500, 19500, 12500),
      ('West',  'Helmets',  1600,  1700,  2300,  1500)
    ) AS sales (region, product, q1, q2, q3, q4)
  ) INTO bronze.demo_sales,

  by_quarter AS (
    SELECT * FROM sheet UNPIVOT (revenue FOR quarter IN (* EXCLUDE (region, product)))
  ) INTO silver.demo_sales,

  by_region AS (
    SELECT region, sum(revenue) AS revenue FROM by_quarter GROUP BY region
  ) INTO gold.demo_sales_by_region;
