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

-- Two invented islands report their energy, with a column for each source. One figure is a mistake.
CREATE OR REPLACE DATAFLOW demo_meters SCHEDULE CRON '0 6 * * *' AS
  report AS (
    SELECT island, year,
      round(size * (30 + 0.9 * age - 0.021 * age * age + 1.5 * sin(age / 3))) AS coal,
      round(size * (28 + 1.3 * age - 0.015 * age * age + 2.5 * sin(age / 2))) AS oil,
      round(size * (6 + 0.75 * age + cos(age))) AS gas,
      round(size * (7 + 0.12 * age + sin(age * 2))) AS hydro,
      CASE WHEN year >= 1995 THEN round(size * 42 / (1 + exp((46 - age) / 5))) END AS wind,
      CASE WHEN year >= 2005 THEN round(size * 40 / (1 + exp((51 - age) / 3.5)))
           WHEN year = 2004 AND island = 'Skerry' THEN -999 END AS solar
    FROM (VALUES ('Mainholm', 60), ('Skerry', 25)) AS islands (island, size),
      (SELECT year, (year - 1970)::float8 AS age FROM generate_series(1970, 2025) AS year) AS years
  ) INTO bronze.demo_energy,

  factors AS (
    SELECT * FROM (VALUES
      ('coal', false, 340), ('oil', false, 265), ('gas', false, 200),
      ('hydro', true, 0), ('wind', true, 0), ('solar', true, 0)
    ) AS fuels (fuel, is_renewable, tonnes_per_gwh)
  ) INTO bronze.demo_fuels (PRIMARY KEY (fuel));

CREATE OR REPLACE DATAFLOW demo_energy SCHEDULE ON UPDATE AS
  by_fuel AS (
    SELECT * FROM bronze.demo_energy UNPIVOT (gwh FOR fuel IN (* EXCLUDE (island, year)))
  ) INTO silver.demo_energy (
    PRIMARY KEY (island, year, fuel),
    CONSTRAINT not_negative CHECK (gwh >= 0) ON MISMATCH DROP
  ),

  mix AS (
    SELECT year, fuel, sum(gwh) AS gwh FROM by_fuel GROUP BY year, fuel
  ) INTO gold.demo_energy_mix;

CREATE OR REPLACE DATAFLOW demo_climate (since integer DEFAULT 1990) AS
  rated AS (
    SELECT * FROM silver.demo_energy JOIN bronze.demo_fuels USING (fuel) WHERE year >= $since
  ),

  emissions AS (
    SELECT year, island, sum(gwh * tonnes_per_gwh) AS tonnes FROM rated GROUP BY year, island
  ) INTO gold.demo_emissions,

  renewables AS (
    SELECT year, round(100 * sum(gwh) FILTER (WHERE is_renewable) / sum(gwh)) AS percent
    FROM rated
    GROUP BY year
  ) INTO gold.demo_renewables (CONSTRAINT is_a_share CHECK (percent BETWEEN 0 AND 100));
