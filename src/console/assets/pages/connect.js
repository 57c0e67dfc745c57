// Settings to copy into other tools. They never hold the password.

import { h } from "../dom.js";
import { copyable, heading } from "../widgets/parts.js";

export function connectPage({ profile: { user, database, port, tls, version } }) {
  const server = `${location.hostname}:${port}`;
  const role = encodeURIComponent(user);
  const shellWord = (text) => (/^[\w@:/.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
  const psql = `psql ${shellWord(`postgresql://${role}@${server}/${database}${tls ? "?sslmode=require" : ""}`)}`;
  const jdbc = `jdbc:postgresql://${server}/${database}?user=${role}${tls ? "&sslmode=require" : ""}`;
  const refresh = `curl -u ${shellWord(user)} --json '{"wait": true}' ${location.origin}/api/dataflows/NAME/refresh`;
  const encryption = tls
    ? "Windows must trust the server's certificate."
    : "This server offers no TLS, so agree when it asks to connect without encryption.";
  return h(
    "div.page",
    heading("Connect"),
    h(
      "p.muted",
      "Lakewire speaks PostgreSQL's protocol, so each tool uses its own PostgreSQL driver, with your password.",
    ),
    h(
      "div.tools",
      tool("Power BI", `Choose Get data, then PostgreSQL database. ${encryption}`, {
        Server: server,
        Database: database,
        "User name": user,
      }),
      tool("Other tools", "In Tableau, Metabase, DBeaver or Superset, choose PostgreSQL.", {
        Host: location.hostname,
        Port: port,
        Database: database,
        User: user,
      }),
      tool("psql", "It asks for the password.", { Command: psql }),
      tool("JDBC", "The driver is org.postgresql.Driver.", { URL: jdbc }),
      tool("Orchestrators", "This refreshes the dataflow NAME, and answers when it has ended.", { Command: refresh }),
      tool("Monitors", "With a role and its password, the metrics also cover its dataflows and tables.", {
        Health: `${location.origin}/health`,
        Prometheus: `${location.origin}/metrics`,
      }),
    ),
    h(
      "p.muted",
      `Lakewire ${version}. `,
      h("a", { href: "vendor/LICENSES.txt" }, "Licences of the console's libraries"),
    ),
  );
}

function tool(name, advice, settings) {
  const rows = Object.entries(settings).map(([label, value]) => [
    h("dt", label),
    h("dd", copyable(`${name} ${label}`, h("pre", value))),
  ]);
  return h("section.card", { "aria-label": name }, h("h2", name), h("p.muted", advice), h("dl", rows));
}
