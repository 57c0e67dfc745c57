// The frame around every page, and the choice of page by the address.

import { call, login, send } from "./api.js";
import { fill, h } from "./dom.js";
import { address } from "./format.js";
import { icon } from "./icons.js";
import { connectPage } from "./pages/connect.js";
import { dataflowPage } from "./pages/dataflow.js";
import { dataflowsPage } from "./pages/dataflows.js";
import { lineagePage } from "./pages/lineage.js";
import { askToLogIn } from "./pages/login.js";
import { sqlPage } from "./pages/sql.js";
import { tablePage } from "./pages/table.js";
import { tablesPage } from "./pages/tables.js";
import { empty, keepTimesCurrent, problem, showWhenReady } from "./widgets/parts.js";

/** `pages` are by the number of names that follow the section in the address. */
const SECTIONS = {
  lineage: { label: "Lineage", icon: "lineage", pages: { 0: lineagePage } },
  dataflows: { label: "Dataflows", icon: "dataflow", pages: { 0: dataflowsPage, 1: dataflowPage } },
  tables: { label: "Tables", icon: "table", pages: { 0: tablesPage, 2: tablePage } },
  sql: { label: "SQL", icon: "sql", pages: { 0: sqlPage } },
  connect: { label: "Connect", icon: "connect", pages: { 0: connectPage } },
};

const main = h("main", { tabindex: -1 });
const links = Object.entries(SECTIONS).map(([name, section]) =>
  h("a", { href: address([name]), "data-section": name }, icon(section.icon), section.label),
);
let visit = new AbortController();

async function start() {
  const known = await call("GET", "login");
  const profile = known.user ? known : await askToLogIn();
  fill(
    document.body,
    h("button.skip.button", { onclick: () => main.focus() }, "Skip to the page"),
    h(
      "header.top",
      h("a.brand", { href: "#/" }, h("img", { src: "icon.svg", alt: "" }), "Lakewire"),
      h("nav", { "aria-label": "Pages" }, links),
      h("span.role", { title: "Your role" }, profile.user),
      h("button.button.quiet", { onclick: logOut }, "Log out"),
    ),
    h("p.offline", { role: "alert" }, "The server does not answer, so this page may be out of date."),
    main,
  );
  login.addEventListener("expired", () => location.reload(), { once: true });
  addEventListener("hashchange", () => {
    main.focus();
    route(profile);
  });
  addEventListener("keydown", focusSearch);
  keepTimesCurrent();
  route(profile);
}

function route(profile) {
  visit.abort();
  visit = new AbortController();
  document.body.classList.remove("unreachable");
  const { signal } = visit;
  const view = h("div.view");
  fill(main, view);
  showWhenReady(view, async () => {
    const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
    const [name, ...names] = (path || "lineage").split("/").map(decodeURIComponent);
    const query = Object.fromEntries(new URLSearchParams(search));
    for (const link of links) link.ariaCurrent = link.dataset.section === name ? "page" : null;
    const page = SECTIONS[name]?.pages?.[names.length];
    if (!page) return empty("There is no such page", "Choose one from the bar above.");
    document.title = `${names.join(".") || SECTIONS[name].label} · Lakewire`;
    /** Keeps the page's state in its address, without leaving it. */
    const remember = (changes) => {
      if (!signal.aborted) history.replaceState(null, "", address([name, ...names], Object.assign(query, changes)));
    };
    return page({ names, query, remember, profile, signal });
  });
}

function focusSearch(event) {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, select, .editor")) return;
  event.preventDefault();
  search.select();
}

function logOut() {
  visit.abort();
  sessionStorage.clear();
  send("DELETE", "login").then(
    () => location.replace(location.pathname),
    (error) => fill(main, h("div.view", problem(error))),
  );
}

start().catch((error) => fill(document.body, problem(error)));
