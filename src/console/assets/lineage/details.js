// The panel beside the graph: the selected node, what it comes from and what it feeds, down to columns.

import { h } from "../dom.js";
import { address, duration, number } from "../format.js";
import { icon } from "../icons.js";
import { ago, facts, freshness, layerOf, problem, scheduleOf, tableAddress, writersOf } from "../widgets/parts.js";
import { KIND_LABELS } from "./canvas.js";

/** `trace` is the relatives of the chosen `column`, if there is one. */
export function details({ node, related, columns, column, trace, graph, select }) {
  const close = h(
    "button.button.quiet",
    { "aria-label": "Close", "data-key": "close", onclick: () => select(null) },
    icon("close"),
  );
  const page = node.flow ? address(["dataflows", node.name]) : node.table && tableAddress(node.table);
  const failures = (node.flow ? [node.flow] : [...(node.table?.writers ?? [])]).filter(
    ({ state }) => state === "failed",
  );
  const nodeNamed = (name) =>
    ["table", "file", "database"].map((kind) => graph.nodes.get(`${kind}:${name}`)).find(Boolean);
  const entries = (side) =>
    trace
      ? trace[side].map((one) => [nodeNamed(one.table), one.column]).filter(([other]) => other)
      : related[side].map((other) => [other]);
  return [
    h(
      "header",
      h("div", h("p.eyebrow", KIND_LABELS[node.kind]), h("h2", { tabindex: -1, "data-key": "title" }, node.name)),
      close,
    ),
    h("div.actions", page && h("a.button", { href: page, "data-key": "open" }, `Open ${node.kind}`), freshness(node)),
    failures.map((flow) => problem({ message: flow.failed.error })),
    node.state === "behind" && node.table && h("p.muted", `It is behind because of ${node.table.waitsFor}.`),
    summary(node),
    columns.length > 0 &&
      h(
        "section",
        h("h3", "Trace a column"),
        h(
          "div.chips",
          columns.map((name) => chip(node, name, column, select)),
        ),
      ),
    relativesList("Upstream", column, entries("upstream"), select),
    relativesList("Downstream", column, entries("downstream"), select),
  ];
}

function summary({ flow, table }) {
  if (flow) {
    return facts({
      Refreshed: ago(flow.succeeded?.started),
      Took: duration(flow.succeeded?.seconds),
      Schedule: scheduleOf(flow),
    });
  }
  if (!table) return null;
  return facts({ Rows: number(table.row_count), Refreshed: ago(table.refreshed), Dataflow: writersOf(table) });
}

function chip(node, name, chosen, select) {
  const onclick = () => select(node.id, name === chosen ? null : name);
  return h("button.chip", { "aria-pressed": name === chosen, "data-key": `column:${name}`, onclick }, name);
}

function relativesList(title, column, entries, select) {
  const item = ([node, name]) => {
    const attributes = {
      "data-key": `${title}:${node.id}:${name}`,
      "data-state": node.state,
      onclick: () => select(node.id, name),
    };
    const alarm = ["failed", "behind"].includes(node.state) && h("span.state", icon(node.state));
    return h(
      "li",
      h(
        "button",
        attributes,
        h("span.layered", { "data-layer": layerOf(node.table) }, node.name),
        name && h("code", name),
        alarm,
      ),
    );
  };
  return h(
    "section",
    h("h3", title, column && [" of ", h("code", column)]),
    entries.length ? h("ul.relatives", { "aria-label": title }, entries.map(item)) : h("p.muted", "Nothing"),
  );
}
