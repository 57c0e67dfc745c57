// Small pieces that several pages share.

import { fill, h } from "../dom.js";
import { address, moment, relative } from "../format.js";
import { icon } from "../icons.js";

const LAYERS = ["bronze", "silver", "gold"];

export const STATE_LABELS = {
  running: "Running",
  succeeded: "Succeeded",
  failed: "Failed",
  canceled: "Canceled",
  behind: "Behind",
  never: "Not refreshed",
};

export function badge(state, label = STATE_LABELS[state]) {
  return state ? h("span.badge", { "data-state": state }, icon(state), label) : null;
}

export function freshness({ state }) {
  return badge(state, state === "succeeded" ? "Fresh" : undefined);
}

/** Colours an element by `data-layer`. */
export function layerOf(table) {
  return LAYERS.includes(table?.schema_name) ? table.schema_name : "other";
}

export function byLayer(a, b) {
  const rank = (table) => [...LAYERS, "other"].indexOf(layerOf(table));
  return rank(a) - rank(b) || a.name.localeCompare(b.name);
}

export function tableAddress(table) {
  return address(["tables", table.schema_name, table.table_name]);
}

/** Plain text for a table that is elsewhere, or that the role cannot see. */
export function tableLink(catalog, name) {
  const table = catalog.tables.get(name);
  return table
    ? h("a.layered", { href: tableAddress(table), "data-layer": layerOf(table), "data-key": name }, name)
    : name;
}

export function dataflowLink(name) {
  return h("a", { href: address(["dataflows", name]), "data-key": `dataflow:${name}` }, name);
}

export function writersOf({ writers }) {
  return writers.size ? [...writers].map(({ name }) => h("div", dataflowLink(name))) : null;
}

export function scheduleOf({ schedule, suspended }) {
  return schedule ? [h("code", schedule), suspended && h("span.capped", " suspended")] : "On demand";
}

export function ago(time) {
  if (time == null) return null;
  return h("time", { datetime: new Date(time * 1000).toISOString(), title: moment(time) }, relative(time));
}

export function keepTimesCurrent() {
  setInterval(() => {
    for (const time of document.querySelectorAll("time")) time.textContent = relative(Date.parse(time.dateTime) / 1000);
  }, 20_000);
}

export function problem({ message, detail, hint, context, sqlstate }) {
  const lines = [detail, context, hint].filter(Boolean).map((line) => h("p", line));
  const code = sqlstate && h("p.muted", `SQLSTATE ${sqlstate}`);
  return h("div.problem", { role: "alert" }, icon("failed"), h("div", h("p.message", message), lines, code));
}

export function empty(title, ...advice) {
  return h("div.empty", h("h2", title), h("p", advice));
}

/** Shows a spinner in the element, and then what `load` gives, or its error. */
export async function showWhenReady(element, load) {
  const spinner = h("p.loading", { role: "status" }, icon("running"), "Loading");
  fill(element, spinner);
  const content = await load().catch((error) => (error.name === "AbortError" ? null : problem(error)));
  if (spinner.parentNode === element) fill(element, content);
}

export function later(load) {
  const element = h("div.stack");
  showWhenReady(element, load);
  return element;
}

export function heading(title, ...actions) {
  return h("div.heading", h("h1", title), h("div.actions", actions));
}

/** Pairs of a label and a value. Those with no value are left out. */
export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value != null && value !== "");
  return h(
    "dl.facts",
    known.map(([label, value]) => h("div", h("dt", label), h("dd", value))),
  );
}

export function searchBox(label, onSearch, value) {
  const oninput = (event) => onSearch(event.target.value);
  return h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    value,
    oninput,
  });
}

export function matches(name, search = "") {
  return name.toLowerCase().includes(search.trim().toLowerCase());
}

/** `options` are pairs of a value and its label. */
export function choice(label, options, chosen, onChoose) {
  const onchange = (event) => onChoose(options[event.target.selectedIndex][0]);
  const items = options.map(([value, text]) => h("option", { selected: value === chosen }, text));
  return h("label.field", label, h("select", { "aria-label": label, onchange }, items));
}

export function checkbox(label, attributes) {
  return h("label.field", { title: attributes.title }, h("input", { type: "checkbox", ...attributes }), label);
}

/** The clipboard needs TLS or loopback, so without them the text is selected instead. */
export function copyable(label, content) {
  const caption = h("span", { "aria-live": "polite" }, "Copy");
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(content.textContent);
      caption.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(content);
      caption.textContent = "Selected";
    }
    setTimeout(() => (caption.textContent = "Copy"), 1500);
  };
  const button = h("button.button.quiet", { "aria-label": `Copy ${label}`, onclick: copy }, icon("copy"), caption);
  return h("div.copyable", content, button);
}

/** A table of `things`. Each column is `[title, cell, class]`. */
export function listing(label, columns, things) {
  const head = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const row = (thing) =>
    h(
      "tr",
      columns.map(([, cell, kind]) => h("td", { class: kind }, cell(thing))),
    );
  return h(
    "div.card.listing",
    h("table", { "aria-label": label }, h("thead", h("tr", head)), h("tbody", things.map(row))),
  );
}
