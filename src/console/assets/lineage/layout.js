// Places the nodes from left to right and routes the arrows. Each connected part goes below the last, and nodes with no
// arrows go in rows at the end.

import { Graph, layout } from "../vendor/dagre.js";
import { arrowsOf, connectedParts } from "./graph.js";

const MARGIN = 32;
const GAP = 20;
const CARD = { width: 224, height: 58 };
const PILL = { width: 144, height: 30 };
const FEWEST_LOOSE_COLUMNS = 4;

/** Gives a box for each node's id, and a curve for each arrow's key. */
export function arrange({ nodes, paths }) {
  const sheet = { boxes: new Map(), curves: new Map(), width: 0, height: MARGIN };
  for (const arrows of connectedParts(arrowsOf(paths))) addPart(sheet, arrows);

  const loose = [...nodes.keys()].filter((id) => !sheet.boxes.has(id));
  const perRow = Math.max(FEWEST_LOOSE_COLUMNS, Math.floor((sheet.width - 2 * MARGIN + GAP) / (CARD.width + GAP)));
  const start = sheet.height;
  if (loose.length) sheet.looseCaption = { left: MARGIN, top: start };
  for (const [index, id] of loose.entries()) {
    const left = MARGIN + (index % perRow) * (CARD.width + GAP);
    const top = start + MARGIN + Math.floor(index / perRow) * (CARD.height + GAP);
    sheet.boxes.set(id, { left, top, ...CARD });
    sheet.width = Math.max(sheet.width, left + CARD.width + MARGIN);
    sheet.height = top + CARD.height + MARGIN;
  }
  return sheet;
}

function addPart(sheet, arrows) {
  const hasPills = [...arrows.values()].some(({ from }) => from.isPill);
  const spacing = { nodesep: GAP, edgesep: 16, ranksep: hasPills ? 52 : 130, marginx: MARGIN, marginy: sheet.height };
  const graph = new Graph().setGraph({ rankdir: "LR", ...spacing });
  for (const { from, to } of arrows.values()) {
    for (const node of [from, to]) graph.setNode(node.id, { ...(node.isPill ? PILL : CARD) });
    // A table keeps close to the dataflow that writes it.
    graph.setEdge(from.id, to.id, { weight: from.isPill ? 3 : 1 });
  }
  layout(graph);

  const columnWidths = new Map();
  for (const id of graph.nodes()) {
    const { x, y, width, height } = graph.node(id);
    sheet.boxes.set(id, { left: x - width / 2, top: y - height / 2, width, height });
    columnWidths.set(x, Math.max(width, columnWidths.get(x) ?? 0));
  }
  for (const [key, { from, to }] of arrows) {
    const { points } = graph.edge(from.id, to.id);
    sheet.curves.set(key, curve(sheet.boxes.get(from.id), sheet.boxes.get(to.id), points, columnWidths));
  }
  sheet.width = Math.max(sheet.width, graph.graph().width);
  // The graph's height counts the margin twice: once above, and once below.
  sheet.height = graph.graph().height - sheet.height + MARGIN;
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
