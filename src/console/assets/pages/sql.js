// The SQL editor and its results. Text that comes in the address is shown, and never run unasked.

import { MAX_ROWS, records, runScript } from "../api.js";
import { fill, h } from "../dom.js";
import { duration, number } from "../format.js";
import { icon } from "../icons.js";
import { sqlEditor } from "../widgets/editor.js";
import { resultView } from "../widgets/grid.js";
import { choice, heading, problem } from "../widgets/parts.js";

const CAPS = [1000, 10_000, MAX_ROWS];
const MOST_NOTICES = 500;
const NAMES = `SELECT table_schema, table_name, column_name FROM information_schema.columns
  WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2, ordinal_position`;

export async function sqlPage({ query, remember, profile, signal }) {
  const draftKey = `draft of ${profile.user}`;
  const save = (text) => sessionStorage.setItem(draftKey, text);
  const draft = sessionStorage.getItem(draftKey) ?? "";
  const editor = await sqlEditor({ text: draft, onRun: run, onChange: save, signal });
  if (query.text) editor.replace(query.text);
  remember({ text: null });

  let [maxRows, running, shown, view] = [CAPS[0], null, null, "Grid"];
  const status = h("span.muted", { role: "status" });
  const notices = h("ol.log", { "aria-label": "Notices" });
  const output = h("div.stack");
  const button = h("button.button", {
    "aria-keyshortcuts": "Control+Enter",
    onclick: () => (running ? running.abort() : run()),
  });
  const showButton = () => {
    fill(button, running ? [icon("stop"), "Cancel"] : [icon("play"), "Run"]);
    button.classList.toggle("primary", !running);
  };
  // Without the names, keywords are still completed.
  const learnNames = () =>
    records([NAMES], { signal }).then(
      ([names]) => editor.complete(nest(names)),
      () => {},
    );

  async function run() {
    const { sql, from } = editor.script();
    if (running || !sql.trim()) return;
    shown?.abort();
    [running, shown] = [new AbortController(), new AbortController()];
    showButton();
    fill(status, icon("running"), "Running");
    fill(notices);
    fill(output);
    const started = performance.now();
    try {
      const results = await runScript(sql, { maxRows, signal: AbortSignal.any([signal, running.signal]), onNotice });
      fill(status, `Done in ${duration((performance.now() - started) / 1000)}`);
      fill(
        output,
        results.map((result) => present(result, results.length === 1 && sql)),
      );
      if (results.some(({ tag }) => /^(CREATE|ALTER|DROP)/.test(tag))) learnNames();
    } catch (error) {
      fill(status, running.signal.aborted ? "Canceled" : "Failed");
      if (error.name !== "AbortError") fill(output, problem(error));
      // The server counts characters from 1, and the editor counts UTF-16 units from 0.
      if (error.position) editor.moveTo(from + [...sql].slice(0, error.position - 1).join("").length);
    }
    running = null;
    showButton();
  }

  function onNotice({ message, hint }, isWarning) {
    notices.append(h("li", { class: isWarning ? "capped" : null }, message, hint && ` ${hint}`));
    if (notices.childElementCount > MOST_NOTICES) notices.firstChild.remove();
  }

  function present(result, sql) {
    if (!result.columns) return h("p.done", icon("succeeded"), result.tag);
    const download = result.tag.startsWith("SELECT") && sql;
    const lasting = AbortSignal.any([signal, shown.signal]);
    return resultView(result, { sql: download, signal: lasting, selected: view, onSelect: (tab) => (view = tab) });
  }

  showButton();
  learnNames();
  const cap = choice(
    "Rows at most",
    CAPS.map((rows) => [rows, number(rows)]),
    maxRows,
    (rows) => (maxRows = rows),
  );
  const shortcut = h(
    "span.muted.optional",
    h("kbd", "Ctrl"),
    " ",
    h("kbd", "Enter"),
    " runs the selection, or everything",
  );
  return h(
    "div.page.wide",
    heading("SQL", shortcut),
    editor.element,
    h("div.actions", button, cap, status),
    notices,
    output,
  );
}

function nest(names) {
  const schemas = Object.create(null);
  // The library takes an unescaped dot for a step down.
  const escaped = (name) => name.replaceAll(".", "\\.");
  for (const { table_schema: schema, table_name: table, column_name: column } of names) {
    ((schemas[escaped(schema)] ??= Object.create(null))[escaped(table)] ??= []).push(column);
  }
  return schemas;
}
