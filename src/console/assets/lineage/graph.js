// The lineage as nodes and arrows, and what lies upstream and downstream of a node.
//
// A dataflow that writes a table and then reads it has a node for each such stage, so that arrows point one way.

/** A node's `kind` is table, file, database or dataflow. */
export function buildGraph({ tables, dataflows, lineage }) {
  const nodes = new Map();
  const add = (kind, name, rest) => {
    const id = rest?.stage ? `dataflow ${rest.stage}:${name}` : `${kind}:${name}`;
    if (!nodes.has(id)) nodes.set(id, { id, kind, name, ...rest });
    return nodes.get(id);
  };
  for (const table of tables.values()) {
    if (!table.is_view) add("table", table.name, { table, state: table.state });
  }
  const reads = new Map();
  for (const { source, source_kind: kind, target, dataflow } of lineage) {
    if (kind !== "table" || source !== target) append(reads, `${dataflow}\0${target}`, add(kind, source));
  }

  // Each path is one true dependency. Arrows into and out of a shared dataflow node would suggest more.
  const paths = [];
  for (const flow of dataflows.values()) {
    const stages = new Map();
    for (const destination of flow.destinations) {
      // One that is not here is either "table at connection", or hidden from the role.
      if (!tables.has(destination) && !destination.includes(" at ")) continue;
      const target = add(tables.has(destination) ? "table" : "database", destination);
      const sources = reads.get(`${flow.name}\0${destination}`) ?? [];
      const stage = Math.max(0, ...sources.map((source) => (stages.get(source) ?? -1) + 1));
      stages.set(target, stage);
      const through = add("dataflow", flow.name, { flow, stage, state: flow.state, isPill: true });
      for (const source of sources.length ? sources : [null]) paths.push({ source, through, target });
    }
  }
  return { nodes, paths };
}

/** The dataflows alone, each joined to those that read its tables. */
export function overviewOf({ nodes, paths }) {
  const firstStages = [...nodes.values()].filter(({ stage }) => stage === 0);
  const cards = new Map(firstStages.map((node) => [node.flow, { ...node, isPill: false }]));
  for (const { through, target } of paths) cards.get(through.flow).lastTable = target.table;
  const links = paths.flatMap(({ source, through }) =>
    [...(source?.table?.writers ?? [])]
      .filter((writer) => writer !== through.flow)
      .map((writer) => ({ source: cards.get(writer), through: cards.get(through.flow) })),
  );
  return { nodes: new Map([...cards.values()].map((card) => [card.id, card])), paths: links };
}

export function arrowsOf(paths) {
  const pairs = paths.flatMap(({ source, through, target }) => [
    [source, through],
    [through, target],
  ]);
  return new Map(pairs.filter(([from, to]) => from && to).map(([from, to]) => [`${from.id}\0${to.id}`, { from, to }]));
}

/** Splits arrows into sets that share no node, largest first. */
export function connectedParts(arrows) {
  const links = [...arrows.values()].flatMap(({ from, to }) => [
    { from, to },
    { from: to, to: from },
  ]);
  const parts = [];
  for (let rest = [...arrows]; rest.length;) {
    const { reached } = walk(links, [rest[0][1].from], "from", "to");
    parts.push(new Map(rest.filter(([, { from }]) => reached.has(from))));
    rest = rest.filter(([, { from }]) => !reached.has(from));
  }
  return parts.sort((a, b) => b.size - a.size);
}

/** The nodes before and after `node`, nearest first, and the part of the graph that joins them. */
export function relatives({ paths }, node) {
  const own = paths.filter(({ through }) => node.flow && through.flow === node.flow);
  const ends = (side) => (node.flow ? own.map((path) => path[side]).filter(Boolean) : [node]);
  const up = walk(paths, ends("source"), "target", "source");
  const down = walk(paths, ends("target"), "source", "target");
  const joined = [...new Set([...own, ...up.links, ...down.links])];
  const members = [node, ...joined.flatMap(({ source, through, target }) => [source, through, target])];
  const downstream = [...down.reached].filter((other) => other !== node);
  return {
    upstream: [...up.reached].filter((other) => other !== node && !down.reached.has(other)),
    downstream,
    nodes: new Map(members.filter(Boolean).map((member) => [member.id, member])),
    paths: joined,
  };
}

/** The columns that one is made from and those made from it, as `{ table, column }`, nearest first. */
export function columnRelatives(columnLineage, table, column) {
  const links = columnLineage.map((row) => ({
    source: JSON.stringify([row.source, row.source_column]),
    target: JSON.stringify([row.target, row.target_column]),
  }));
  const trace = (from, to) =>
    [...walk(links, [JSON.stringify([table, column])], from, to).reached]
      .slice(1)
      .map((key) => JSON.parse(key))
      .map(([table, column]) => ({ table, column }));
  return { upstream: trace("target", "source"), downstream: trace("source", "target") };
}

function walk(all, starts, from, to) {
  const leaving = new Map();
  for (const link of all) append(leaving, link[from], link);
  const [reached, links] = [new Set(starts), []];
  // A set's iterator also visits what is added on the way.
  for (const point of reached) {
    for (const link of leaving.get(point) ?? []) {
      links.push(link);
      if (link[to]) reached.add(link[to]);
    }
  }
  return { reached, links };
}

function append(lists, key, item) {
  if (!lists.has(key)) lists.set(key, []);
  lists.get(key).push(item);
}
