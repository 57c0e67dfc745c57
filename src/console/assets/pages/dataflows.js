// The list of dataflows.

import { watchCatalog } from "../catalog.js";
import { h, refill } from "../dom.js";
import { duration, number } from "../format.js";
import {
  ago,
  dataflowLink,
  empty,
  freshness,
  heading,
  listing,
  matches,
  scheduleOf,
  searchBox,
} from "../widgets/parts.js";

const COLUMNS = [
  ["Name", ({ name }) => dataflowLink(name), "name"],
  ["State", freshness],
  ["Refreshed", (flow) => ago(flow.succeeded?.started)],
  ["Took", (flow) => duration(flow.succeeded?.seconds), "number optional"],
  ["Tables", (flow) => number(flow.destinations.size), "number optional"],
  ["Schedule", scheduleOf, "optional"],
  ["Next", (flow) => ago(flow.next), "optional"],
];

export async function dataflowsPage({ query, remember, signal }) {
  let dataflows;
  const list = h("div");
  const render = () => {
    const found = dataflows.filter(({ name }) => matches(name, query.find));
    const none = () =>
      empty(
        "No dataflows",
        query.find ? "None has such a name." : ["Make one with ", h("code", "CREATE DATAFLOW"), "."],
      );
    refill(list, found.length ? listing("Dataflows", COLUMNS, found) : none());
  };
  await watchCatalog(signal, (catalog) => {
    const failsFirst = (a, b) => (b.state === "failed") - (a.state === "failed");
    dataflows = [...catalog.dataflows.values()].sort(failsFirst);
    render();
  });
  const onSearch = (find) => {
    remember({ find: find || null });
    render();
  };
  return h("div.page", heading("Dataflows", searchBox("Find a dataflow", onSearch, query.find)), list);
}
