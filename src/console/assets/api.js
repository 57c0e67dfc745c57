// The server's HTTP calls.

import { isNumeric } from "./format.js";

/** The most rows that the server gives for one statement. */
export const MAX_ROWS = 100_000;

export class ServerError extends Error {
  constructor(report) {
    super(report.message);
    Object.assign(this, report);
  }
}

/** Raises `expired` when the server no longer knows the login. */
export const login = new EventTarget();

export async function send(method, path, { body, signal } = {}) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  const response = await fetch(`api/${path}`, { method, headers, signal, body: body && JSON.stringify(body) }).catch(
    (error) => {
      if (signal?.aborted) throw error;
      throw new ServerError({ message: "the server cannot be reached", hint: "Check that it is running." });
    },
  );
  if (response.ok) return response;
  if (response.status === 401 && path !== "login") login.dispatchEvent(new Event("expired"));
  const answer = await response.json().catch(() => ({}));
  throw new ServerError(answer.error ?? { message: `the server answered with status ${response.status}` });
}

export async function call(method, path, options) {
  return (await send(method, path, options)).json();
}

/** Gives `{ columns, rows, tag, capped }` for each statement. Aborting the signal cancels the one that runs. */
export async function runScript(sql, { parameters, maxRows, signal, onNotice } = {}) {
  const response = await send("POST", "sql", { body: { sql, parameters, max_rows: maxRows }, signal });
  const results = [];
  let result = { rows: [] };
  for await (const line of jsonLines(response)) {
    if (line.end) return results;
    if (line.error) throw new ServerError(line.error);
    if (line.notice) onNotice?.(line.notice, line.warning);
    else if (line.columns) result.columns = line.columns;
    else if (line.rows) result.rows.push(...line.rows);
    else {
      results.push({ ...result, tag: line.done, capped: line.capped });
      result = { rows: [] };
    }
  }
  throw new ServerError({ message: "the connection ended before the answer did" });
}

/** For each of the console's own queries, its rows as objects, with numbers and booleans decoded. */
export async function records(queries, options) {
  const results = await runScript(queries.join(";\n"), { maxRows: MAX_ROWS, ...options });
  if (results.some((result) => result.capped)) {
    throw new ServerError({ message: "there is more here than the console can list", hint: "Query it with SQL." });
  }
  return results.map(({ columns, rows }) =>
    rows.map((row) => Object.fromEntries(columns.map(({ name, type }, index) => [name, decode(row[index], type)]))),
  );
}

function decode(text, type) {
  if (text === null) return null;
  if (type === "boolean") return text.startsWith("t");
  return isNumeric(type) ? Number(text) : text;
}

async function* jsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}
