// A dataflow's refreshes. Each opens to show its steps, its error and the rows that it rejected.

import { records, runScript } from "../api.js";
import { REFRESH_COLUMNS } from "../catalog.js";
import { h, refill } from "../dom.js";
import { count, duration, literal, moment, number } from "../format.js";
import { icon } from "../icons.js";
import { grid, rowCount } from "../widgets/grid.js";
import { badge, empty, later, listing, problem, tableLink } from "../widgets/parts.js";

const PAGE = 25;
const REJECTED_ROWS = 100;

export class History {
  element = h("div.stack");
  /** By id and status, so that an entry stays as the reader left it while others come. */
  #entries = new Map();
  #wanted = PAGE;
  #dataflow;
  #signal;

  constructor(dataflow, signal) {
    [this.#dataflow, this.#signal] = [dataflow, signal];
  }

  async update(catalog) {
    const sql = `SELECT ${REFRESH_COLUMNS}, written, rejected FROM sys.refreshes LEFT JOIN (
        SELECT refresh_id, sum(rows_written) AS written, sum(rows_rejected) AS rejected FROM sys.refresh_steps GROUP BY 1
      ) AS steps ON refresh_id = id
      WHERE dataflow = ${literal(this.#dataflow)} ORDER BY id DESC LIMIT ${this.#wanted + 1}`;
    const [refreshes] = await records([sql], { signal: this.#signal });
    const hasMore = refreshes.splice(this.#wanted).length > 0;
    const keyed = refreshes.map((refresh) => [`${refresh.id} ${refresh.status}`, refresh]);
    this.#entries = new Map(
      keyed.map(([key, refresh]) => [key, this.#entries.get(key) ?? this.#entry(refresh, catalog)]),
    );
    const onclick = () => {
      this.#wanted *= 4;
      this.update(catalog).catch((error) => this.element.append(problem(error)));
    };
    refill(
      this.element,
      refreshes.length
        ? h("div.card.history", [...this.#entries.values()])
        : empty("No refreshes yet", "Each will be listed here."),
      hasMore && h("div.actions", h("button.button", { "data-key": "older", onclick }, "Show older")),
    );
  }

  #entry(refresh, catalog) {
    const { id, status, started, trigger, seconds, written, rejected } = refresh;
    const summary = h(
      "summary",
      { "data-key": id },
      icon("chevron"),
      h("span", badge(status)),
      h("span", moment(started)),
      h("span.muted", trigger),
      h("span.number", duration(seconds)),
      h(
        "span.outcome",
        status === "succeeded" ? `${count(written ?? 0, "row")} written` : refresh.error,
        rejected > 0 && h("span.capped", `, ${number(rejected)} rejected`),
      ),
    );
    const entry = h("details", summary);
    entry.addEventListener("toggle", () => entry.append(later(() => particulars(refresh, catalog, this.#signal))), {
      once: true,
    });
    return entry;
  }
}

async function particulars({ id, error, status, rejected }, catalog, signal) {
  const sql = `SELECT step, destination, mode, reason, rows_read, rows_written, rows_rejected,
    extract(epoch FROM duration) AS seconds FROM sys.refresh_steps WHERE refresh_id = ${id}`;
  const [steps] = await records([sql], { signal });
  const columns = [
    ["Step", ({ step }) => step, "name"],
    ["Table", ({ destination }) => tableLink(catalog, destination)],
    ["Mode", ({ mode }) => h("span.tag", { "data-mode": mode }, mode)],
    ["Reason", ({ reason }) => reason, "prose"],
    ["Read", (step) => number(step.rows_read), "number"],
    ["Written", (step) => number(step.rows_written), "number"],
    ["Rejected", (step) => number(step.rows_rejected), "number"],
    ["Time", (step) => duration(step.seconds), "number"],
  ];
  return [
    status === "failed" && problem({ message: error }),
    steps.length ? listing("Steps of the refresh", columns, steps) : h("p.muted", "No step is recorded."),
    rejected > 0 && (await rejectedRows(id, signal)),
  ];
}

async function rejectedRows(id, signal) {
  const sql = `SELECT destination AS "table", constraint_name AS "check", action, row_data AS "row"
    FROM sys.rejected_rows WHERE refresh_id = ${id}`;
  const [result] = await runScript(sql, { maxRows: REJECTED_ROWS, signal });
  const columns = result.columns.map(({ name }) => ({ name }));
  return [
    h("h2", "Rejected rows"),
    h("div.rejected", grid({ ...result, columns }, "Rejected rows")),
    h("p.muted", rowCount(result)),
  ];
}
