// Draws the graph, in a box that scrolls, drags and zooms. It is one tab stop, and arrow keys move within it.

import { fill, h, refill, svg } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { STATE_LABELS, ago, layerOf } from "../widgets/parts.js";
import { arrowsOf } from "./graph.js";
import { arrange } from "./layout.js";

const ZOOM = { least: 0.1, readable: 0.75, most: 1.5, step: 1.25 };
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const KIND_LABELS = { table: "Table", file: "File", database: "Database", dataflow: "Dataflow" };

export class Canvas {
  #sheet = h("div.sheet");
  #extent = h("div.extent", this.#sheet);
  #viewport = h("div.viewport", { role: "group", "aria-label": "Lineage graph", tabindex: -1 }, this.#extent);
  #buttons = new Map();
  #lines = new Map();
  #arrows = new Map();
  #zoom = 1;
  /** Until the reader zooms, the zoom follows the room that there is. */
  #zoomedByHand = false;
  #shape;
  #layout;
  #selected;
  #onSelect;

  constructor(onSelect, signal) {
    this.#onSelect = onSelect;
    const tool = (label, name, onclick) =>
      h("button.button", { "aria-label": label, title: label, onclick }, icon(name));
    const tools = [
      tool("Zoom out", "minus", () => this.#zoomByHand(this.#zoom / ZOOM.step)),
      tool("Zoom in", "plus", () => this.#zoomByHand(this.#zoom * ZOOM.step)),
      tool("Show everything", "fit", () => this.#zoomByHand(this.#fittingZoom())),
    ];
    this.element = h("div.canvas", this.#viewport, h("div.zoom", tools));
    this.#viewport.addEventListener("keydown", (event) => this.#onKey(event));
    this.#viewport.addEventListener("pointerdown", (event) => this.#drag(event));
    this.#viewport.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    const resizes = new ResizeObserver(() => this.#settle());
    resizes.observe(this.element);
    signal.addEventListener("abort", () => resizes.disconnect());
  }

  draw(graph) {
    this.#arrows = arrowsOf(graph.paths);
    const shape = JSON.stringify([
      [...graph.nodes.values()].map(({ id, isPill }) => [id, isPill]),
      ...this.#arrows.keys(),
    ]);
    const isNew = shape !== this.#shape;
    if (isNew) [this.#shape, this.#layout, this.#zoomedByHand] = [shape, arrange(graph), false];
    const { boxes, curves, width, height, looseCaption } = this.#layout;
    this.#lines = new Map([...curves].map(([key, d]) => [key, svg("path", { d })]));
    const inReadingOrder = [...boxes].sort(([, a], [, b]) => a.left - b.left || a.top - b.top);
    this.#buttons = new Map(inReadingOrder.map(([id, box]) => [id, this.#button(graph.nodes.get(id), box)]));
    refill(
      this.#sheet,
      svg("svg.arrows", { width, height, "aria-hidden": true }, [...this.#lines.values()]),
      looseCaption && h("p.caption", { style: pixels(looseCaption) }, "Not connected to any other"),
      [...this.#buttons.values()],
    );
    if (!isNew) return;
    this.#viewport.scrollTo(0, 0);
    this.#settle();
  }

  /** Dims all but `related`. `columns` maps a node's name to the columns to show on it. */
  highlight(selected, related, columns) {
    const lit = related && arrowsOf(related.paths);
    for (const [key, line] of this.#lines) line.setAttribute("class", lit ? (lit.has(key) ? "lit" : "dim") : "");
    for (const [id, button] of this.#buttons) {
      button.ariaPressed = id === selected?.id;
      button.classList.toggle("dim", Boolean(related) && !related.nodes.has(id));
      const traced = button.querySelector(".traced");
      if (traced) fill(traced, columns?.get(button.dataset.name)?.join(", "));
    }
    const moved = selected?.id !== this.#selected;
    this.#selected = selected?.id;
    const focused = this.#sheet.contains(document.activeElement) ? document.activeElement : null;
    this.#makeTabStop(focused ?? this.#buttons.get(this.#selected) ?? this.#buttons.values().next().value);
    if (moved) this.#reveal(this.#selected);
  }

  /** Returns whether the node is there. */
  focus(id) {
    this.#buttons.get(id)?.focus({ preventScroll: true });
    this.#reveal(id);
    return this.#buttons.has(id);
  }

  #button(node, box) {
    const state = node.state && h("span.state", { title: STATE_LABELS[node.state] }, icon(node.state));
    const attributes = {
      style: pixels(box),
      title: node.name,
      tabindex: -1,
      "aria-label": [`${KIND_LABELS[node.kind]} ${node.name}`, STATE_LABELS[node.state]].filter(Boolean).join(", "),
      "data-key": node.id,
      "data-name": node.name,
      "data-state": node.state,
      "data-layer": layerOf(node.table ?? node.lastTable),
      onclick: () => this.#onSelect(node.id),
      onfocus: ({ target }) => this.#makeTabStop(target),
    };
    if (node.isPill)
      return h(
        "button.node.pill",
        attributes,
        icon("dataflow"),
        h("span.name", node.name),
        node.state !== "succeeded" && state,
      );
    const summary = summaryOf(node);
    const title = h("span.title", icon(node.kind), h("span.name", node.table?.table_name ?? node.name), state);
    const description = summary.map((part) => part.textContent).join(", ");
    return h(
      "button.node",
      { ...attributes, "aria-description": description },
      title,
      h("span.traced"),
      h("span.summary", summary),
    );
  }

  #makeTabStop(button) {
    for (const other of this.#buttons.values()) other.tabIndex = other === button ? 0 : -1;
  }

  #reveal(id) {
    this.#buttons.get(id)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const id = event.target.dataset.key;
    if (id && DIRECTIONS[event.key]) this.focus(this.#neighbour(id, DIRECTIONS[event.key]));
    else if (event.key === "+" || event.key === "=") this.#zoomByHand(this.#zoom * ZOOM.step);
    else if (event.key === "-") this.#zoomByHand(this.#zoom / ZOOM.step);
    else return;
    event.preventDefault();
  }

  /** Left and right follow an arrow where there is one. Otherwise it is the nearest node that way. */
  #neighbour(id, [across, down]) {
    const centre = (other) => {
      const { left, top, width, height } = this.#layout.boxes.get(other);
      return [left + width / 2, top + height / 2];
    };
    const [x, y] = centre(id);
    const [near, far] = across > 0 ? ["from", "to"] : ["to", "from"];
    const joined = [...this.#arrows.values()].filter((arrow) => across && arrow[near].id === id);
    const candidates = joined.length ? joined.map((arrow) => arrow[far].id) : [...this.#buttons.keys()];
    const scored = candidates.flatMap((other) => {
      const [dx, dy] = [centre(other)[0] - x, centre(other)[1] - y];
      const ahead = dx * across + dy * down;
      return ahead > 0 ? [{ other, distance: ahead + 20 * Math.abs(dx * down + dy * across) }] : [];
    });
    return scored.sort((a, b) => a.distance - b.distance)[0]?.other;
  }

  #drag(start) {
    if (start.pointerType !== "mouse" || start.button !== 0 || start.target.closest(".node")) return;
    const viewport = this.#viewport;
    if (start.target === viewport && (start.offsetX >= viewport.clientWidth || start.offsetY >= viewport.clientHeight))
      return;
    const [left, top] = [viewport.scrollLeft + start.clientX, viewport.scrollTop + start.clientY];
    const dragging = new AbortController();
    const { signal } = dragging;
    const onUp = (end) => {
      dragging.abort();
      if (Math.hypot(end.clientX - start.clientX, end.clientY - start.clientY) < 4) this.#onSelect(null);
    };
    addEventListener("pointermove", (move) => viewport.scrollTo(left - move.clientX, top - move.clientY), { signal });
    addEventListener("pointerup", onUp, { signal });
  }

  #onWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = this.#viewport.getBoundingClientRect();
    this.#zoomByHand(this.#zoom * Math.exp(-event.deltaY / 400), [event.clientX - left, event.clientY - top]);
  }

  #fittingZoom() {
    const { width, height } = this.#layout;
    return Math.min(1, (this.element.clientWidth - 2) / width, (this.element.clientHeight - 2) / height);
  }

  #settle() {
    if (!this.#layout) return;
    if (!this.#zoomedByHand) {
      const fitsWidth = Math.min(1, (this.element.clientWidth - 18) / this.#layout.width);
      this.#setZoom(Math.max(ZOOM.readable, fitsWidth));
    }
    this.#reveal(this.#selected);
  }

  /** The point `[x, y]` of the viewport stays where it is. */
  #zoomByHand(zoom, [x, y] = [this.#viewport.clientWidth / 2, this.#viewport.clientHeight / 2]) {
    const [viewport, before] = [this.#viewport, this.#zoom];
    const [left, top] = [viewport.scrollLeft + x, viewport.scrollTop + y];
    this.#zoomedByHand = true;
    this.#setZoom(Math.min(ZOOM.most, Math.max(Math.min(ZOOM.least, this.#fittingZoom()), zoom)));
    viewport.scrollTo((left * this.#zoom) / before - x, (top * this.#zoom) / before - y);
  }

  #setZoom(zoom) {
    const { width, height } = this.#layout;
    this.#zoom = zoom;
    this.#sheet.style.transform = `scale(${zoom})`;
    Object.assign(this.#extent.style, pixels({ width: width * zoom, height: height * zoom }));
  }
}

function summaryOf({ kind, table, flow }) {
  let parts = [KIND_LABELS[kind]];
  if (flow) parts = [count(flow.destinations.size, "table"), ago(flow.succeeded?.started)];
  if (table)
    parts = [table.schema_name, table.row_count != null && count(table.row_count, "row"), ago(table.refreshed)];
  return parts.filter(Boolean).map((part) => h("span", part));
}

function pixels(lengths) {
  return Object.fromEntries(Object.entries(lengths).map(([name, length]) => [name, `${length}px`]));
}
