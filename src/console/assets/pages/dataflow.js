// One dataflow: its state and schedule, the means to refresh it, its steps and its history.

import { records, runScript } from "../api.js";
import { watchCatalog } from "../catalog.js";
import { History } from "../dataflow/history.js";
import { Refresher } from "../dataflow/refresh.js";
import { stepList } from "../dataflow/steps.js";
import { fill, h, refill } from "../dom.js";
import { address, duration, literal, quoted } from "../format.js";
import { icon } from "../icons.js";
import { sqlBlock } from "../widgets/editor.js";
import { ago, copyable, empty, facts, freshness, heading, later, problem, scheduleOf } from "../widgets/parts.js";
import { tabs } from "../widgets/tabs.js";

export async function dataflowPage({ names: [name], query, remember, signal }) {
  let catalog;
  const [state, summary, failure] = [h("span"), h("div"), h("div.stack")];
  const history = new History(name, signal);
  const refresher = new Refresher(name, signal, () => reload());

  const toggleSchedule = (flow) => {
    const [label, verb] = flow.suspended ? ["Resume", "RESUME"] : ["Suspend", "SUSPEND"];
    const onclick = () =>
      runScript(`ALTER DATAFLOW ${quoted(name)} ${verb}`)
        .then(reload)
        .then(
          () => fill(failure),
          (error) => fill(failure, problem(error)),
        );
    return h("button.link", { "data-key": "schedule", onclick }, label);
  };
  const reload = await watchCatalog(signal, async (loaded) => {
    catalog = loaded;
    const flow = catalog.dataflows.get(name);
    if (!flow) return;
    fill(state, freshness(flow));
    refill(
      summary,
      facts({
        Refreshed: ago(flow.succeeded?.started),
        Took: duration(flow.succeeded?.seconds),
        Schedule: [scheduleOf(flow), flow.schedule && toggleSchedule(flow)],
        Next: ago(flow.next),
        Owner: flow.owner,
      }),
    );
    refresher.update(flow);
    await history.update(catalog);
  });
  if (!catalog.dataflows.has(name))
    return empty("No such dataflow", `${name} does not exist, or your role cannot see it.`);

  const panels = {
    Steps: () => later(() => stepList(name, catalog, signal)),
    History: () => history.element,
    Definition: () => later(() => definition(name, signal)),
  };
  const lineage = h(
    "a.button",
    { href: address(["lineage"], { node: `dataflow:${name}` }) },
    icon("lineage"),
    "Lineage",
  );
  return h(
    "div.page",
    heading([h("span", name), state], refresher.controls, lineage),
    summary,
    failure,
    refresher.report,
    tabs(panels, { selected: query.tab, onSelect: (tab) => remember({ tab }) }),
  );
}

async function definition(name, signal) {
  const [[flow]] = await records([`SELECT definition FROM sys.dataflows WHERE name = ${literal(name)}`], { signal });
  const edit = h("a.button", { href: address(["sql"], { text: flow.definition }) }, icon("sql"), "Open in the editor");
  return [copyable("the definition", sqlBlock(flow.definition)), h("div.actions", edit)];
}
