// What the role can see of the warehouse: tables, dataflows, their lineage, and how fresh each is.

import { records } from "./api.js";

const IDLE_MS = 5000;
const BUSY_MS = 1000;

const TABLES = "SELECT schema_name, table_name, location, version, row_count, dataflow, comment FROM sys.tables";
const VIEWS = `SELECT table_schema AS schema_name, table_name, true AS is_view FROM information_schema.views
  WHERE table_schema NOT IN ('pg_catalog', 'information_schema', 'sys')`;
const DATAFLOWS = `SELECT name, schedule, suspended, owner, extract(epoch FROM next_refresh_at) AS next
  FROM sys.dataflows`;
const STEPS = "SELECT dataflow, destination FROM sys.dataflow_steps WHERE destination IS NOT NULL ORDER BY position";
const LINEAGE = "SELECT source, source_kind, target, dataflow FROM sys.lineage";
export const REFRESH_COLUMNS = `id, dataflow, trigger, status, error, pid,
  extract(epoch FROM started_at) AS started, extract(epoch FROM duration) AS seconds`;
const LATEST = `SELECT ${REFRESH_COLUMNS} FROM sys.refreshes
  WHERE id IN (SELECT max(id) FROM sys.refreshes GROUP BY dataflow, status) ORDER BY id`;
const WRITES = `SELECT destination, max(refresh_id) AS id FROM sys.refresh_steps
  WHERE mode <> 'skipped' AND refresh_id IN (SELECT id FROM sys.refreshes WHERE status = 'succeeded') GROUP BY 1`;
const PULSE = "SELECT max(id) AS last, count(*) FILTER (WHERE status = 'running') AS running FROM sys.refreshes";

/** Tables are keyed by `schema.name`, as the system tables spell them. */
export async function loadCatalog(signal) {
  const queries = [PULSE, TABLES, VIEWS, DATAFLOWS, STEPS, LINEAGE, LATEST, WRITES];
  const [[pulse], stored, views, flows, steps, lineage, latest, writes] = await records(queries, { signal });
  const tables = byName([...stored, ...views].map((t) => ({ ...t, name: `${t.schema_name}.${t.table_name}` })));
  const dataflows = byName(flows.map((flow) => ({ ...flow, destinations: new Set(), state: "never" })));
  for (const table of tables.values()) table.writers = new Set();
  for (const step of steps) {
    const flow = dataflows.get(step.dataflow);
    flow?.destinations.add(step.destination);
    if (flow) tables.get(step.destination)?.writers.add(flow);
  }
  for (const refresh of latest) {
    const flow = dataflows.get(refresh.dataflow);
    if (!flow) continue;
    flow[refresh.status] = refresh;
    if (refresh.status === "succeeded" || refresh.status === "failed") flow.state = refresh.status;
  }
  for (const flow of dataflows.values()) if (flow.running) flow.state = "running";
  const catalog = { pulse, tables, dataflows, lineage };
  judgeTables(catalog, new Map(writes.map(({ destination, id }) => [destination, id])));
  return catalog;
}

function byName(things) {
  return new Map(things.sort((a, b) => a.name.localeCompare(b.name)).map((thing) => [thing.name, thing]));
}

/** A table has its dataflow's state, or is behind: a source was written after its last refresh, or is not fresh. */
function judgeTables({ tables, dataflows, lineage }, lastWrites) {
  for (const table of tables.values()) {
    const writers = [...table.writers];
    table.state = ["running", "failed", "succeeded", "never"].find((state) => writers.some((w) => w.state === state));
    table.refreshed = Math.max(0, ...writers.map((writer) => writer.succeeded?.started ?? 0)) || null;
  }
  for (let changed = true; changed;) {
    changed = false;
    for (const edge of lineage) {
      const [source, target] = [tables.get(edge.source), tables.get(edge.target)];
      if (edge.source_kind !== "table" || !source || target?.state !== "succeeded") continue;
      const flow = dataflows.get(edge.dataflow);
      if (lastWrites.get(source.name) > flow?.succeeded?.id || ["failed", "behind"].includes(source.state)) {
        Object.assign(target, { state: "behind", waitsFor: source.name });
        if (flow?.state === "succeeded") flow.state = "behind";
        changed = true;
      }
    }
  }
}

/**
 * Calls `show` with the catalog now, and again whenever a refresh starts or ends, until the signal aborts.
 * Returns a function that reloads at once.
 */
export async function watchCatalog(signal, show) {
  let pulse;
  let loads = 0;
  const reload = async () => {
    const load = ++loads;
    const catalog = await loadCatalog(signal);
    if (load !== loads) return;
    pulse = catalog.pulse;
    await show(catalog);
  };
  const look = async () => {
    const [[now]] = await records([PULSE], { signal });
    if (now.last !== pulse.last || now.running !== pulse.running) await reload();
  };
  const wait = () => setTimeout(beat, pulse.running ? BUSY_MS : IDLE_MS);
  const beat = async () => {
    if (signal.aborted) return;
    if (!document.hidden) {
      const reached = await look().then(
        () => true,
        () => signal.aborted,
      );
      document.body.classList.toggle("unreachable", !reached);
    }
    wait();
  };
  await reload();
  wait();
  return reload;
}
