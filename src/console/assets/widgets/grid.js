// A query's result: as a grid, as a chart, and as a CSV file.

import { send } from "../api.js";
import { fill, h } from "../dom.js";
import { count, isNumeric, number } from "../format.js";
import { icon } from "../icons.js";
import { chart } from "./chart.js";
import { problem } from "./parts.js";
import { tabs } from "./tabs.js";

/** Rows join the page this many at a time, as the reader nears the last. */
const ROWS_PER_BATCH = 200;
const LONGEST_CELL = 2000;

export function grid({ columns, rows }, label = "Result") {
  const kinds = columns.map(({ type }) => (isNumeric(type) ? "number" : null));
  const head = columns.map(({ name, type }, index) =>
    h("th", { scope: "col", class: kinds[index] }, h("span", name), type && h("small", type)),
  );
  const body = h("tbody");
  const table = h("table", { "aria-label": label }, h("thead", h("tr", h("td.ordinal"), head)), body);
  const addRows = () => {
    for (const row of rows.slice(body.childElementCount, body.childElementCount + ROWS_PER_BATCH)) {
      const ordinal = h("th.ordinal", { scope: "row" }, body.childElementCount + 1);
      body.append(
        h(
          "tr",
          ordinal,
          row.map((value, index) => cell(value, kinds[index])),
        ),
      );
    }
  };
  const onscroll = ({ target }) => {
    if (target.scrollTop + 3 * target.clientHeight > target.scrollHeight) addRows();
  };
  addRows();
  const none = !rows.length && h("p.none", "No rows");
  return h("div.card.grid", { tabindex: 0, role: "group", "aria-label": label, onscroll }, table, none);
}

function cell(value, kind) {
  if (value === null) return h("td.null", { class: kind && `null ${kind}` }, "NULL");
  const text = value.length > LONGEST_CELL ? `${value.slice(0, LONGEST_CELL)}…` : value;
  return h("td", { class: kind, title: text.length > 40 ? text : null }, text);
}

export function rowCount({ rows, capped }) {
  return capped ? h("span.capped", `Only the first ${number(rows.length)} rows are shown`) : count(rows.length, "row");
}

/** `sql` is the query that a download runs again, with no cap. */
export function resultView(result, { sql, name = "result", signal, ...choices }) {
  const failure = h("div.stack");
  const download = async () => {
    button.disabled = true;
    fill(failure);
    await saveCsv(sql, name).catch((error) => fill(failure, problem(error)));
    button.disabled = false;
    button.focus();
  };
  const button = h("button.button", { onclick: download }, icon("download"), "Download CSV");
  const aside = h("div.actions", h("span.muted", rowCount(result)), sql && button);
  const panels = { Grid: () => grid(result), Chart: () => chart(result, signal) };
  return h("div.stack.result", failure, tabs(panels, { aside, ...choices }));
}

async function saveCsv(sql, name) {
  const file = await (await send("POST", "csv", { body: { sql } })).blob();
  const href = URL.createObjectURL(file);
  h("a", { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
