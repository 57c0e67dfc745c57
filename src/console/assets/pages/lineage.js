// The lineage page: the graph, the means to narrow it, and the selection.

import { records } from "../api.js";
import { watchCatalog } from "../catalog.js";
import { fill, h, refill } from "../dom.js";
import { address, count } from "../format.js";
import { icon } from "../icons.js";
import { Canvas } from "../lineage/canvas.js";
import { details } from "../lineage/details.js";
import { buildGraph, columnRelatives, overviewOf, relatives } from "../lineage/graph.js";
import { STATE_LABELS, checkbox, empty, matches, searchBox } from "../widgets/parts.js";

const COLUMN_LINEAGE = "SELECT source, source_column, target, target_column FROM sys.column_lineage";
/** A larger graph opens on its dataflows alone, and a selection in it hides what is unrelated. */
const MOST_NODES_AT_ONCE = 60;
const TYPING_PAUSE_MS = 150;

export async function lineagePage({ query, remember, signal }) {
  let graph, columnLineage, isolates, isOverview, typing;
  const canvas = new Canvas(select, signal);
  const panel = h("aside.details", { "aria-label": "Selection" });
  const totals = h("div.actions.totals");
  const nothing = h("div.nothing");
  const isolate = checkbox("Hide unrelated", {
    onchange: ({ target }) => {
      isolates = target.checked;
      render();
    },
  });
  const overview = checkbox("Dataflows only", {
    onchange: ({ target }) => {
      isOverview = target.checked;
      render();
    },
  });
  const onSearch = (find) => {
    remember({ find: find || null, node: null, column: null });
    clearTimeout(typing);
    typing = setTimeout(render, TYPING_PAUSE_MS);
  };
  const search = searchBox("Find a table or dataflow", onSearch, query.find);
  search.addEventListener("keydown", ({ key }) => {
    const found = key === "Enter" && query.find ? wanted() : [];
    const best = found.find(({ name }) => name === query.find) ?? found[0];
    if (!best) return;
    select(best.id);
    // After this key press, which would otherwise also press the node.
    setTimeout(() => canvas.focus(best.id));
  });

  function wanted() {
    const fits = (node) => matches(node.name, query.find) && (!query.state || node.state === query.state);
    return [...graph.nodes.values()].filter(fits);
  }

  /** What the search and the state ask for, with all that it depends on and feeds. */
  function narrowed(isSelected) {
    if (!query.find && !query.state) return isOverview && !isSelected ? overviewOf(graph) : graph;
    const parts = wanted().map((node) => relatives(graph, node));
    return { nodes: new Map(parts.flatMap(({ nodes }) => [...nodes])), paths: parts.flatMap(({ paths }) => paths) };
  }

  function select(id, column) {
    const [previous, hadFocus] = [query.node, document.activeElement !== document.body];
    remember({ node: id, column });
    render();
    if (!hadFocus || document.activeElement !== document.body) return;
    // What had the focus is gone.
    if (id) panel.querySelector("h2").focus();
    else if (!canvas.focus(previous)) search.focus();
  }

  function render() {
    const node = graph.nodes.get(query.node);
    const related = node && relatives(graph, node);
    const column = node && query.column;
    const trace = column ? columnRelatives(columnLineage, node.name, column) : null;
    const found = narrowed(Boolean(node));
    const shown = node && (isolates || [...related.nodes.keys()].some((id) => !found.nodes.has(id))) ? related : found;
    panel.hidden = !node;
    isolate.hidden = !node;
    overview.hidden = Boolean(node || query.find || query.state);
    refill(panel, node && details({ node, related, columns: columnsOf(node), column, trace, graph, select }));
    refill(totals, stateFilters());
    fill(
      nothing,
      !shown.nodes.size && (graph.nodes.size ? empty("Nothing matches", "Try a shorter name.") : welcome()),
    );
    canvas.draw(shown);
    canvas.highlight(
      node,
      related,
      trace && byTable([{ table: node.name, column }, ...trace.upstream, ...trace.downstream]),
    );
  }

  function columnsOf({ name, flow }) {
    const written = columnLineage.filter(({ target }) => target === name).map((row) => row.target_column);
    const read = columnLineage.filter(({ source }) => source === name).map((row) => row.source_column);
    return flow ? [] : [...new Set([...written, ...read])];
  }

  function stateFilters() {
    const tables = [...graph.nodes.values()].filter(({ table }) => table);
    const filters = ["failed", "behind", "running"].map((state) => {
      const [size, isOn] = [tables.filter((node) => node.state === state).length, query.state === state];
      const onclick = () => {
        remember({ state: isOn ? null : state });
        select(null);
      };
      const attributes = { "data-state": state, "data-key": state, "aria-pressed": isOn, onclick };
      return (
        (size > 0 || isOn) && h("button.badge", attributes, icon(state), `${size} ${STATE_LABELS[state].toLowerCase()}`)
      );
    });
    return [h("span.muted", count(tables.length, "table")), filters];
  }

  await watchCatalog(signal, async (catalog) => {
    [columnLineage] = await records([COLUMN_LINEAGE], { signal });
    graph = buildGraph(catalog);
    isolate.control.checked = isolates ??= graph.nodes.size > MOST_NODES_AT_ONCE;
    overview.control.checked = isOverview ??= isolates && catalog.dataflows.size > 1;
    render();
  });
  const onkeydown = ({ key, target }) => key === "Escape" && target !== search && select(null);
  const bar = h("div.toolbar", h("h1", "Lineage"), search, totals, overview, isolate);
  return h("div.lineage", { onkeydown }, bar, h("div.stage", nothing, canvas.element, panel));
}

function byTable(columns) {
  const tables = new Map();
  for (const { table, column } of columns) tables.set(table, [...(tables.get(table) ?? []), column]);
  return tables;
}

function welcome() {
  const editor = h("a", { href: address(["sql"]) }, "the SQL editor");
  return empty(
    "No tables yet",
    "Run ",
    h("code", "CREATE DATAFLOW"),
    " in ",
    editor,
    ", or start the server with ",
    h("code", "--demo"),
    ".",
  );
}
