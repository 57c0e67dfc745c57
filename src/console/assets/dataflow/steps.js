// A dataflow's steps, each with its SQL and a preview of its result.

import { records, runScript } from "../api.js";
import { fill, h } from "../dom.js";
import { literal } from "../format.js";
import { icon } from "../icons.js";
import { sqlBlock } from "../widgets/editor.js";
import { grid, rowCount } from "../widgets/grid.js";
import { showWhenReady, tableLink } from "../widgets/parts.js";

const PREVIEW_ROWS = 100;

export async function stepList(dataflow, catalog, signal) {
  const sql = `SELECT step, sql, destination, method FROM sys.dataflow_steps WHERE dataflow = ${literal(dataflow)} ORDER BY position`;
  const [steps] = await records([sql], { signal });
  return h(
    "ol.steps",
    steps.map((step) => stepCard(dataflow, step, catalog, signal)),
  );
}

function stepCard(dataflow, { step, sql, destination, method }, catalog, signal) {
  const preview = h("div.stack.preview");
  let showing;
  const toggle = () => {
    showing?.abort();
    showing = showing ? null : new AbortController();
    button.ariaExpanded = Boolean(showing);
    if (!showing) return fill(preview);
    showWhenReady(preview, async () => {
      const query = `SELECT * FROM preview(${literal(dataflow)}, ${literal(step)}) LIMIT ${PREVIEW_ROWS + 1}`;
      const [result] = await runScript(query, {
        maxRows: PREVIEW_ROWS,
        signal: AbortSignal.any([signal, showing.signal]),
      });
      return [grid(result, `Preview of ${step}`), h("p.muted", rowCount(result))];
    });
  };
  const attributes = { "aria-label": `Preview ${step}`, "aria-expanded": false, onclick: toggle };
  const button = h("button.button", attributes, icon("table"), "Preview");
  const target = destination
    ? [h("span.muted", "into"), tableLink(catalog, destination), method && h("span.tag", method)]
    : h("span.muted", "writes no table");
  return h("li.card", h("header", h("h2", step), target, button), sqlBlock(dedent(sql)), preview);
}

/** A step's text is indented as it stood in its definition, except perhaps for its first line. */
function dedent(sql) {
  const [first, ...rest] = sql.trim().split("\n");
  const indent = Math.min(...rest.filter((line) => line.trim()).map((line) => line.search(/\S/)));
  return [first, ...rest.map((line) => line.slice(indent))].join("\n");
}
