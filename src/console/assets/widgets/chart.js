// A quick bar, stacked or line chart of a result. Rows with the same category and series are summed.

import { fill, h } from "../dom.js";
import { count, isNumeric } from "../format.js";
import { choice, empty, later } from "./parts.js";

/** There is a colour for each, in base.css. */
const MAX_SERIES = 10;
const MAX_CATEGORIES = 1000;
const KINDS = [
  ["bar", "Bar"],
  ["stacked", "Stacked"],
  ["line", "Line"],
];
/** In place of a column's index. */
const NONE = -1;
const EVERY_NUMBER = -2;

export function chart(result, signal) {
  const columns = result.columns.map((column, index) => ({ ...column, index }));
  const numbers = columns.filter(({ type }) => isNumeric(type));
  if (!numbers.length || !result.rows.length) return empty("Nothing to chart", "A chart needs rows with a number.");
  return later(async () => {
    const { Chart } = await import("../vendor/chart.js");
    signal.throwIfAborted();
    Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
    const settings = guess(columns, numbers, result.rows);
    const canvas = h("canvas", { role: "img" });
    const notes = h("p.capped", { role: "status" });
    const draw = () => {
      const data = summarize(columns, numbers, result.rows, settings);
      const title = [columns[settings.value]?.name ?? "Every number", columns[settings.category].name].join(" by ");
      const kind = KINDS.find(([name]) => name === settings.kind)[1];
      canvas.ariaLabel = `${kind} chart of ${title}, with ${data.series.length} series`;
      fill(
        notes,
        result.capped && `It is drawn from the first ${count(result.rows.length, "row")} alone. `,
        data.notes,
      );
      Chart.getChart(canvas)?.destroy();
      new Chart(canvas, configuration(data, settings, columns));
    };
    const control = (label, key, options) =>
      choice(label, options, settings[key], (chosen) => {
        settings[key] = chosen;
        draw();
      });
    const named = (some) => some.map(({ index, name }) => [index, name]);
    const controls = [
      control("Type", "kind", KINDS),
      control("Category", "category", named(columns)),
      control("Sum of", "value", [...named(numbers), [EVERY_NUMBER, "Every number"]]),
      control("Series", "series", [[NONE, "None"], ...named(columns)]),
    ];
    const view = h("div.card.chart", h("div.actions", controls), h("div.plot", canvas), notes);
    draw();
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw, { signal });
    signal.addEventListener("abort", () => Chart.getChart(canvas)?.destroy());
    return view;
  });
}

function isTime({ name, type }) {
  return /^(date|timestamp)/.test(type) || /^(year|quarter|month|week|day)$/i.test(name);
}

function guess(columns, numbers, rows) {
  const distinct = ({ index }) => new Set(rows.map((row) => row[index])).size;
  const labels = columns.filter((column) => !isNumeric(column.type) && distinct(column) > 1);
  const category = columns.find(isTime) ?? labels[0] ?? columns[0];
  const repeats = distinct(category) < rows.length;
  const series = repeats ? labels.find((column) => column !== category && distinct(column) <= MAX_SERIES) : undefined;
  const value = numbers.findLast((column) => column !== category) ?? numbers[0];
  const kind = series ? "stacked" : isTime(category) ? "line" : "bar";
  return { kind, category: category.index, value: value.index, series: series?.index ?? NONE };
}

function summarize(columns, numbers, rows, { category, value, series }) {
  const measures =
    value === EVERY_NUMBER ? numbers.filter(({ index }) => ![category, series].includes(index)) : [columns[value]];
  const sums = new Map();
  for (const row of rows) {
    for (const measure of measures) {
      const amount = Number(row[measure.index] ?? NaN);
      if (!Number.isFinite(amount)) continue;
      const group = series === NONE ? [] : [row[series] ?? "NULL"];
      const name = (group.length && measures.length === 1 ? group : [...group, measure.name]).join(", ");
      if (!sums.has(name)) sums.set(name, new Map());
      add(sums.get(name), row[category], amount);
    }
  }
  const categories = [...new Set(rows.map((row) => row[category]))];
  if (isNumeric(columns[category].type)) categories.sort((a, b) => a - b);
  else if (/^(date|timestamp)/.test(columns[category].type)) categories.sort();
  const notes = [];
  if (categories.splice(MAX_CATEGORIES).length)
    notes.push(`Only the first ${count(MAX_CATEGORIES, "value")} of the category are drawn. `);

  const weight = (totals) => [...totals.values()].reduce((sum, amount) => sum + Math.abs(amount), 0);
  const ranked = [...sums].map(([name, totals]) => ({ name, totals, weight: weight(totals) }));
  ranked.sort((a, b) => b.weight - a.weight);
  if (ranked.length > MAX_SERIES) {
    const rest = ranked.splice(MAX_SERIES - 1);
    const totals = new Map();
    for (const one of rest) for (const [key, amount] of one.totals) add(totals, key, amount);
    ranked.push({ name: `${rest.length} others`, totals });
  }
  return {
    notes,
    labels: categories.map((key) => key ?? "NULL"),
    series: ranked.map(({ name, totals }) => ({ label: name, data: categories.map((key) => totals.get(key) ?? null) })),
  };
}

function add(totals, key, amount) {
  totals.set(key, (totals.get(key) ?? 0) + amount);
}

function configuration({ labels, series }, { kind, category, value }, columns) {
  const style = getComputedStyle(document.documentElement);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const [color, stacked] = [colour("muted"), kind === "stacked"];
  const datasets = series.map((one, index) => ({
    ...one,
    backgroundColor: colour(`series-${index}`),
    borderColor: colour(`series-${index}`),
    borderWidth: kind === "line" ? 2 : 0,
    pointRadius: labels.length > 40 ? 0 : 3,
    maxBarThickness: 72,
    categoryPercentage: stacked ? 0.95 : 0.8,
  }));
  const axis = (text) => ({
    stacked,
    title: { display: Boolean(text), text, color },
    border: { color: colour("line") },
  });
  return {
    type: kind === "line" ? "line" : "bar",
    data: { labels, datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      scales: {
        x: {
          ...axis(columns[category].name),
          grid: { display: false },
          ticks: { color, maxRotation: isTime(columns[category]) ? 0 : 45, autoSkipPadding: 16 },
        },
        y: { ...axis(columns[value]?.name), grid: { color: colour("line") }, ticks: { color } },
      },
      plugins: {
        legend: { display: series.length > 1, labels: { color: colour("text"), boxWidth: 10, boxHeight: 10 } },
        tooltip: { itemSort: (a, b) => (stacked ? b.datasetIndex - a.datasetIndex : 0) },
      },
    },
  };
}
