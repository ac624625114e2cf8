// The questions so far, the latest first. Those about one version of a program stand together.

import { address } from "./api.js";
import { download, h, link, muted, note, problem, put } from "./dom.js";
import { follow } from "./progress.js";
import { folderLink } from "./run.js";

export class Transcript {
  #status = h("div");
  #list = h("div");
  #cards = new Map(); // a run never changes, and so neither does its card
  #investigation;
  #parts;
  element = h("div", null, this.#status, this.#list);

  /** `heading(run)` names the version that a run is about, and `answer(run)` shows what it found. */
  constructor(investigation, parts) {
    [this.#investigation, this.#parts] = [investigation, parts];
  }

  /** Show the answers, and then any that is still on its way. */
  async resume() {
    await this.#show();
    const running = this.#investigation.runs.findLast(({ status }) => status === "running");
    if (running) await this.follow(running.number);
  }

  /** Wait for a run, add its answer, and return it. */
  async follow(number) {
    const run = await follow(this.#status, this.#investigation, number);
    if (!run) return null;
    put(this.#status, run.error && problem(run.error), run.status === "cancelled" && note(`Run ${number} was cancelled, and has no answer.`));
    await this.#show();
    (await this.#cards.get(number))?.focus();
    return run;
  }

  async #show() {
    const runs = await this.#investigation.listRuns();
    const answered = runs.filter(({ result }) => result?.case).reverse();
    const versions = [...new Set(answered.map(({ result }) => result.case))].map((key) => answered.filter(({ result }) => result.case === key));
    const sections = await Promise.all(versions.map(async (own) =>
      [this.#parts.heading(own[0]), this.#exports(own), await Promise.all(own.map((run) => this.#card(run)))]));
    put(this.#list, runs.length > 0 && h("h2", null, "Transcript"), sections,
      runs.some(({ result, status }) => !result?.case && status !== "running")
        && muted("The ", link("history", this.#investigation.page("runs"), null), " has the other runs."));
  }

  #exports(runs) {
    const query = runs.map(({ number }) => `run=${number}`).reverse().join("&");
    const at = (suffix) => address(`api/${this.#investigation.path}/transcript.${suffix}?${query}`);
    return h("div", { class: "actions" }, download("Download as a case file", at("toml")), download("Download as a page", at("html")));
  }

  #card(run) {
    const investigation = this.#investigation;
    const made = async () => h("article", { class: "card exchange", tabindex: -1 },
      h("div", { class: "row spread" }, link(`Run ${run.number}`, investigation.page("runs", run.number), null), folderLink(investigation, run, null)),
      await this.#parts.answer(run));
    if (!this.#cards.has(run.number)) this.#cards.set(run.number, made());
    return this.#cards.get(run.number);
  }
}
