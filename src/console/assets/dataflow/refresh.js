// Refresh and Cancel, with the progress of a refresh that began here. It goes on when the reader leaves the page.

import { call, runScript } from "../api.js";
import { fill, h } from "../dom.js";
import { duration } from "../format.js";
import { icon } from "../icons.js";
import { ago, badge, checkbox, problem } from "../widgets/parts.js";

const POLL_MS = 300;

/** The running job of each dataflow, so that a reader who comes back sees its progress again. */
const running = new Map();

export class Refresher {
  #button = h("button.button.primary", { onclick: () => this.#press() });
  #full = checkbox("Full", { title: "Recompute REPLACE tables from scratch" });
  #cascade = checkbox("Cascade", { title: "Go on to every dataflow downstream" });
  #name;
  #signal;
  #onChange;
  #flow;
  #job;
  #error;
  #isStarting = false;
  #shown;

  controls = [this.#full, this.#cascade, this.#button];
  report = h("div.stack", { "aria-live": "polite" });

  constructor(name, signal, onChange) {
    [this.#name, this.#signal, this.#onChange] = [name, signal, onChange];
    if (running.has(name)) this.#attempt(() => this.#follow(running.get(name)));
  }

  update(flow) {
    // What another client has done since takes the place of this page's last report.
    const newest = Math.max(...[flow.running, flow.failed, flow.succeeded].map((refresh) => refresh?.started ?? 0));
    if (this.#job?.ended_at && newest > Date.parse(this.#job.ended_at) / 1000) this.#job = null;
    this.#flow = flow;
    this.#render();
  }

  #press() {
    if (this.#isStarting) return;
    this.#attempt(async () => {
      if (this.#job?.status === "running") await call("DELETE", `jobs/${this.#job.id}`);
      else if (this.#flow.running) await this.#cancelAnother();
      else await this.#start();
    });
  }

  async #attempt(action) {
    this.#error = null;
    try {
      await action();
    } catch (error) {
      if (this.#signal.aborted) return;
      [this.#error, this.#job] = [error, null];
    }
    this.#render();
    await this.#onChange().catch(() => {});
  }

  async #start() {
    const body = { full: this.#full.control.checked, cascade: this.#cascade.control.checked };
    [this.#isStarting, this.#job] = [true, { status: "running", notices: [] }];
    this.#render();
    const path = `dataflows/${encodeURIComponent(this.#name)}/refresh`;
    const job = await call("POST", path, { body }).finally(() => (this.#isStarting = false));
    if (job.status === "running") this.#onChange().catch(() => {});
    await this.#follow(job);
  }

  async #follow(job) {
    running.set(this.#name, job);
    for (this.#job = job; this.#job.status === "running";) {
      this.#render();
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      this.#job = await call("GET", `jobs/${job.id}`, { signal: this.#signal });
    }
    running.delete(this.#name);
  }

  /** One that a schedule or another client began. Its session may have moved on, so the refresh is looked up again. */
  #cancelAnother() {
    const sql = "SELECT pg_cancel_backend(pid) FROM sys.refreshes WHERE id = $1 AND status = 'running'";
    return runScript(sql, { parameters: [this.#flow.running.id] });
  }

  #render() {
    const [job, flow] = [this.#job, this.#flow];
    const isRunning = job ? job.status === "running" : Boolean(flow?.running);
    fill(this.#button, isRunning ? [icon("stop"), "Cancel"] : [icon("refresh"), "Refresh"]);
    this.#button.classList.toggle("primary", !isRunning);
    this.#button.ariaDisabled = this.#isStarting;
    // A live region reads out all that is put in it, so it is left alone while nothing changes.
    const shown = JSON.stringify([job, this.#error?.message, flow?.state, flow?.running?.id, flow?.failed?.id]);
    if (shown === this.#shown) return;
    this.#shown = shown;
    if (job) fill(this.report, progress(job));
    else if (this.#error) fill(this.report, problem(this.#error));
    else if (flow?.running) fill(this.report, elsewhere(flow.running));
    else fill(this.report, flow?.state === "failed" && problem({ message: flow.failed.error }));
  }
}

function progress({ status, notices, error, started_at: started, ended_at: ended }) {
  if (status === "failed") return problem(error);
  const [, done, steps] = notices.map((notice) => notice.match(/^\[(\d+)\/(\d+)\]/)).findLast(Boolean) ?? [];
  const words = {
    running: steps ? `${done} of ${steps} steps` : "Starting",
    succeeded: `in ${duration((Date.parse(ended) - Date.parse(started)) / 1000)}`,
    canceled: "Its unfinished work changed no table.",
  };
  return h(
    "section.card.progress",
    { "aria-label": "Refresh" },
    h("div.actions", badge(status), h("span.muted", words[status])),
    status === "running" && h("progress", { max: steps, value: done, "aria-label": "Steps done" }),
    notices.length > 0 &&
      h(
        "ol.log",
        notices.map((notice) => h("li", notice)),
      ),
  );
}

function elsewhere({ trigger, started }) {
  return h(
    "section.card.progress",
    { "aria-label": "Refresh" },
    h("div.actions", badge("running"), h("span.muted", "Began ", ago(started), ` (${trigger})`)),
    h("progress", { "aria-label": "Steps done" }),
  );
}
