// The list of tables and views.

import { watchCatalog } from "../catalog.js";
import { h, refill } from "../dom.js";
import { number } from "../format.js";
import {
  ago,
  byLayer,
  empty,
  freshness,
  heading,
  listing,
  matches,
  searchBox,
  tableLink,
  writersOf,
} from "../widgets/parts.js";

export async function tablesPage({ query, remember, signal }) {
  let catalog;
  const list = h("div");
  const columns = [
    ["Name", ({ name }) => tableLink(catalog, name), "name"],
    ["Rows", (table) => (table.is_view ? h("span.muted", "view") : number(table.row_count)), "number"],
    ["Version", (table) => number(table.version), "number optional"],
    ["State", freshness],
    ["Refreshed", (table) => ago(table.refreshed), "optional"],
    ["Dataflow", writersOf, "optional"],
  ];
  const render = () => {
    const found = [...catalog.tables.values()].filter(({ name }) => matches(name, query.find)).sort(byLayer);
    const none = () => empty("No tables", query.find ? "None has such a name." : "Your role can see none yet.");
    refill(list, found.length ? listing("Tables", columns, found) : none());
  };
  await watchCatalog(signal, (loaded) => {
    catalog = loaded;
    render();
  });
  const onSearch = (find) => {
    remember({ find: find || null });
    render();
  };
  return h("div.page", heading("Tables", searchBox("Find a table", onSearch, query.find)), list);
}
