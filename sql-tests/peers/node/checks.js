// node-postgres against the server at DATABASE_URL. test_node.py runs this.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Pool } = require("pg");
const Cursor = require("pg-cursor");

function check(name, body) {
  test(name, async () => {
    const pool = new Pool({ connectionString: process.env.DATABASE_URL });
    const client = await pool.connect();
    try {
      await body(client);
    } finally {
      client.release();
      await pool.end();
    }
  });
}

check("values come back as they were sent", async (client) => {
  await client.query(`CREATE TEMP TABLE t (id integer, big bigint, price numeric(8,2), ratio float8, name text,
                                           flag boolean, at timestamptz, bytes bytea, tags text[])`);
  const row = {
    id: 1,
    big: "9007199254740993",
    price: "12.50",
    ratio: 0.25,
    name: "Café",
    flag: true,
    at: new Date("2024-02-29T12:34:56.789Z"),
    bytes: Buffer.from([0, 255]),
    tags: ["a,b", null],
  };
  const inserted = await client.query("INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)", Object.values(row));
  assert.equal(inserted.rowCount, 1);
  assert.deepEqual((await client.query("SELECT * FROM t WHERE id = ANY($1)", [[1, 2]])).rows, [row]);
});

check("a named statement runs again", async (client) => {
  for (const n of [1, 2]) {
    const { rows } = await client.query({ name: "double", text: "SELECT 2 * $1::integer AS n", values: [n] });
    assert.deepEqual(rows, [{ n: 2 * n }]);
  }
});

check("a cursor reads in pages", async (client) => {
  const cursor = client.query(new Cursor("SELECT n FROM generate_series(1, $1::integer) s(n) ORDER BY n", [5]));
  const sizes = [];
  for (let page = 0; page < 4; page++) sizes.push((await cursor.read(2)).length);
  await cursor.close();
  assert.deepEqual(sizes, [2, 2, 1, 0]);
});

check("an error has its code, and a rollback undoes", async (client) => {
  await client.query("CREATE TEMP TABLE t (id integer PRIMARY KEY)");
  await client.query("BEGIN");
  await client.query("INSERT INTO t VALUES ($1)", [1]);
  await assert.rejects(client.query("INSERT INTO t VALUES ($1)", [1]), { code: "23505" });
  await client.query("ROLLBACK");
  assert.deepEqual((await client.query("SELECT count(*) FROM t")).rows, [{ count: "0" }]);
});
