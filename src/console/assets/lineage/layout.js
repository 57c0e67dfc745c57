// Places the nodes from left to right and routes the arrows. Tables with no lineage go in rows beneath.

import { Graph, layout } from "../vendor/dagre.js";
import { arrowsOf } from "./graph.js";

const MARGIN = 32;
const GAP = 18;
const CARD = { width: 212, height: 58 };
const PILL = { width: 156, height: 30 };
const FEWEST_LOOSE_COLUMNS = 4;

/** Gives a box for each node's id, and a curve for each arrow's key. */
export function arrange({ nodes, paths }) {
  const arrows = arrowsOf(paths);
  const graph = new Graph().setGraph({
    rankdir: "LR",
    nodesep: GAP,
    edgesep: 10,
    ranksep: 44,
    marginx: MARGIN,
    marginy: MARGIN,
  });
  // dagre keeps its nodes in plain objects, so it is given numbers and not names.
  const numbers = new Map([...nodes.keys()].map((id, index) => [id, String(index)]));
  for (const { from, to } of arrows.values()) {
    for (const node of [from, to]) graph.setNode(numbers.get(node.id), { ...(node.flow ? PILL : CARD) });
    graph.setEdge(numbers.get(from.id), numbers.get(to.id), {});
  }
  if (arrows.size) layout(graph);

  const [boxes, columnWidths, loose] = [new Map(), new Map(), []];
  for (const id of nodes.keys()) {
    const placed = graph.node(numbers.get(id));
    if (!placed) {
      loose.push(id);
      continue;
    }
    const { x, y, width, height } = placed;
    boxes.set(id, { left: x - width / 2, top: y - height / 2, width, height });
    columnWidths.set(x, Math.max(width, columnWidths.get(x) ?? 0));
  }
  const curves = new Map();
  for (const [key, { from, to }] of arrows) {
    const { points } = graph.edge(numbers.get(from.id), numbers.get(to.id));
    curves.set(key, curve(boxes.get(from.id), boxes.get(to.id), points, columnWidths));
  }

  const { width = 0, height = 0 } = arrows.size ? graph.graph() : {};
  const perRow = Math.max(FEWEST_LOOSE_COLUMNS, Math.floor((width - 2 * MARGIN + GAP) / (CARD.width + GAP)));
  const size = { width, height };
  for (const [index, id] of loose.entries()) {
    const left = MARGIN + (index % perRow) * (CARD.width + GAP);
    const top = height + 2 * MARGIN + Math.floor(index / perRow) * (CARD.height + GAP);
    boxes.set(id, { left, top, ...CARD });
    size.width = Math.max(size.width, left + CARD.width + MARGIN);
    size.height = top + CARD.height + MARGIN;
  }
  return { boxes, curves, ...size, looseCaption: loose.length ? { left: MARGIN, top: height + MARGIN } : null };
}

/** It runs level through each column that it passes, and bends only between columns. */
function curve(from, to, points, columnWidths) {
  let [x, y] = [from.left + from.width, from.top + from.height / 2];
  let path = `M${x} ${y}`;
  const bendTo = (nextX, nextY) => {
    const middle = (x + nextX) / 2;
    path += `C${middle} ${y} ${middle} ${nextY} ${nextX} ${nextY}`;
    [x, y] = [nextX, nextY];
  };
  for (const point of points.slice(1, -1).filter((point) => columnWidths.has(point.x))) {
    const half = columnWidths.get(point.x) / 2;
    bendTo(point.x - half, point.y);
    bendTo(point.x + half, point.y);
  }
  const end = to.top + to.height / 2;
  bendTo(to.left - 7, end);
  return `${path}h6m-4 -3.5l4 3.5l-4 3.5`;
}
