// Shows a report inside the app. It is the very page that the user downloads.

import { fileAt } from "./api.js";
import { h } from "./dom.js";

export async function outputOf(run, name) {
  const response = await fetch(fileAt(name, run.outputs[name]));
  if (!response.ok) throw new Error(`${name} of run ${run.number} is no longer in the workspace.`);
  return response.text();
}

/** Return a run's report as an element. butfor wrote it, with all of the user's text escaped. */
export async function reportOf(run) {
  if (!run.result?.page) return null;
  const parsed = new DOMParser().parseFromString(await outputOf(run, run.result.page), "text/html");
  const style = h("style", null, `@scope (.report) { ${parsed.querySelector("style").textContent} }`);
  return h("div", { class: "report" }, style, [...parsed.querySelector("main").childNodes]);
}
