// Line icons on a grid of 16 by 16.

import { svg } from "./dom.js";

const CIRCLE = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5z";

const PATHS = {
  behind: `${CIRCLE}M8 4.75V8l2.25 1.5`,
  canceled: `${CIRCLE}M3.6 12.4l8.8-8.8`,
  chevron: "M6 3.5L10.5 8L6 12.5",
  close: "M4 4l8 8M12 4l-8 8",
  connect: "M6 1.75v3M10 1.75v3M4 4.75h8v3a4 4 0 0 1-8 0zM8 11.75v2.5",
  copy: "M5.75 5.75h8v8h-8zM10.25 3.5V2.25h-8v8H3.5",
  database: "M3 4c0-2.7 10-2.7 10 0s-10 2.7-10 0v8c0 2.7 10 2.7 10 0V4M3 8c0 2.7 10 2.7 10 0",
  dataflow: "M9 1.5L3.25 9h4.25L7 14.5L12.75 7H8.5z",
  download: "M8 2v8M4.75 7L8 10.25L11.25 7M2.75 13.5h10.5",
  failed: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
  file: "M3.5 1.75h5.75l3.25 3.25v9.25h-9zM9 2v3.25h3.25",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  lineage: "M1.5 6.25h4v3.5h-4zM10.5 2h4v3.5h-4zM10.5 10.5h4V14h-4zM5.5 8H8M10.5 3.75H8v8.5h2.5",
  minus: "M3.5 8h9",
  never: `${CIRCLE}M5.5 8h5`,
  play: "M4.5 2.75v10.5L13 8z",
  plus: "M3.5 8h9M8 3.5v9",
  refresh: "M13.5 8a5.5 5.5 0 1 1-1.8-4.07L13.5 5.6M13.5 2.25v3.5H10",
  running: "M14 8a6 6 0 1 1-6-6",
  sql: "M2.5 4l4 4l-4 4M8.5 12.25h5",
  stop: "M4 4h8v8H4z",
  succeeded: `${CIRCLE}M5.25 8.25l2 2l3.5-4.25`,
  table: "M2 2.75h12v10.5H2zM2 6.25h12M2 9.75h12M6.25 6.25v7",
};

export function icon(name) {
  return svg(`svg.icon.icon-${name}`, { viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: PATHS[name] }));
}
