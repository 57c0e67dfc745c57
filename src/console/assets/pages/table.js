// One table: its columns and keys, rows, profile and versions.

import { records, runScript } from "../api.js";
import { loadCatalog } from "../catalog.js";
import { h } from "../dom.js";
import { address, literal, number, quoted } from "../format.js";
import { icon } from "../icons.js";
import { resultView } from "../widgets/grid.js";
import {
  ago,
  copyable,
  empty,
  facts,
  freshness,
  heading,
  later,
  layerOf,
  listing,
  writersOf,
} from "../widgets/parts.js";
import { tabs } from "../widgets/tabs.js";

const SAMPLE_ROWS = 1000;
const MOST_VERSIONS = 500;

export async function tablePage({ names, query, remember, signal }) {
  const table = (await loadCatalog(signal)).tables.get(names.join("."));
  if (!table) return empty("No such table", `${names.join(".")} does not exist, or your role cannot see it.`);
  const name = quoted(...names);
  const panels = {
    Columns: () => later(() => columns(table, name, signal)),
    Rows: () => later(() => sample(table, `SELECT * FROM ${name}`, signal)),
    Profile: () => later(() => profile(name, signal)),
    ...(table.is_view ? {} : { Versions: () => later(() => versions(name, signal)) }),
  };
  const lineage = h(
    "a.button",
    { href: address(["lineage"], { node: `table:${table.name}` }) },
    icon("lineage"),
    "Lineage",
  );
  return h(
    "div.page",
    heading(
      [h("span.layered", { "data-layer": layerOf(table) }, table.name), freshness(table)],
      !table.is_view && lineage,
      h("a.button", { href: address(["sql"], { text: `SELECT * FROM ${name}` }) }, icon("sql"), "Query"),
    ),
    table.comment && h("p", table.comment),
    facts({
      Kind: table.is_view ? "View" : "Delta table",
      Rows: number(table.row_count),
      Version: number(table.version),
      Refreshed: ago(table.refreshed),
      Dataflow: writersOf(table),
    }),
    tabs(panels, { selected: query.tab, onSelect: (tab) => remember({ tab }) }),
  );
}

async function columns(table, name, signal) {
  const relation = `${literal(name)}::regclass`;
  const [attributes, constraints, sources] = await records(
    [
      `SELECT attname AS name, format_type(atttypid, atttypmod) AS type, attnotnull AS required,
         col_description(attrelid, attnum) AS comment
       FROM pg_attribute WHERE attrelid = ${relation} AND attnum > 0 AND NOT attisdropped ORDER BY attnum`,
      `SELECT conname AS name, pg_get_constraintdef(oid) AS definition FROM pg_constraint WHERE conrelid = ${relation} ORDER BY contype DESC, conname`,
      `SELECT DISTINCT source, source_column, target_column FROM sys.column_lineage WHERE target = ${literal(table.name)} ORDER BY 1, 2`,
    ],
    { signal },
  );
  const madeFrom = ({ name }) => {
    const href = address(["lineage"], { node: `table:${table.name}`, column: name });
    const own = sources.filter((row) => row.target_column === name);
    const tables = [...new Set(own.map((row) => row.source))];
    const of = (source) => own.filter((row) => row.source === source).map((row) => row.source_column);
    return tables.map((source) => h("div", h("a", { href }, source), " ", h("code", of(source).join(", "))));
  };
  const described = [
    ["Name", ({ name, comment }) => [name, comment && h("p.muted", comment)], "name"],
    ["Type", ({ type, required }) => [h("code", type), required && h("span.muted", " not null")]],
    ["Made from", madeFrom, "prose"],
  ];
  const keys = [
    ["Key or check", ({ name }) => name, "name"],
    ["Definition", ({ definition }) => h("code", definition), "prose"],
  ];
  return [
    listing("Columns", sources.length ? described : described.slice(0, -1), attributes),
    constraints.length > 0 && listing("Keys and checks", keys, constraints),
    table.location && [h("h2", "Location"), copyable("the location", h("pre", table.location))],
  ];
}

async function sample(table, sql, signal) {
  const [result] = await runScript(`${sql} LIMIT ${SAMPLE_ROWS + 1}`, { maxRows: SAMPLE_ROWS, signal });
  return resultView(result, { sql, name: table.name, signal });
}

async function profile(name, signal) {
  const [rows] = await records([`SUMMARIZE ${name}`], { signal });
  const rounded = (value) =>
    value?.toLocaleString("en", Math.abs(value) < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 });
  const filled = ({ null_percentage: nulls }) =>
    nulls != null &&
    h("span.share", h("progress", { max: 100, value: 100 - nulls, "aria-hidden": true }), `${number(100 - nulls)}%`);
  const clipped = (text) => text != null && h("span.clipped", { title: text }, text);
  const statistics = [
    ["Column", (row) => row.column_name, "name"],
    ["Type", (row) => h("code", row.column_type)],
    ["Not null", filled],
    ["Distinct (about)", (row) => number(row.approx_unique), "number"],
    ["Least", (row) => clipped(row.min)],
    ["Greatest", (row) => clipped(row.max)],
    ["Mean", (row) => rounded(row.avg), "number"],
    ["Deviation", (row) => rounded(row.std), "number"],
  ];
  return listing("Profile", statistics, rows);
}

async function versions(name, signal) {
  const [history] = await records([`DESCRIBE HISTORY ${name}`], { signal });
  const open = ({ version }) =>
    h(
      "a",
      { href: address(["sql"], { text: `SELECT * FROM ${name} VERSION AS OF ${version}` }) },
      `Version ${version}`,
    );
  const pairs = (json) =>
    Object.entries(JSON.parse(json) ?? {}).map(
      ([key, value]) => `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
    );
  const entries = [
    ["Version", open, "name"],
    ["Written", ({ timestamp }) => timestamp.replace(/\.\d+/, "")],
    ["Operation", ({ operation }) => operation],
    [
      "Details",
      (entry) => h("span.muted", [...pairs(entry.parameters), ...pairs(entry.metrics)].join(", ")),
      "prose optional",
    ],
    ["Engine", ({ engine }) => engine, "optional"],
  ];
  return [
    listing("Versions", entries, history.slice(0, MOST_VERSIONS)),
    history.length > MOST_VERSIONS && h("p.capped", `Only the latest ${MOST_VERSIONS} versions are shown`),
  ];
}
