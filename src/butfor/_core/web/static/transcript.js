// The questions and answers so far, the latest first, with their exports.

import { h, put } from "./dom.js";
import { download, parts } from "./reports.js";

/** Show a transcript from the server, and return the element of its latest answer. */
export function showTranscript(area, investigation, page) {
  const { style, main } = parts(page);
  const exchanges = [...main.querySelectorAll("article")].reverse();
  put(area,
    h("div", { class: "row spread" }, h("h2", null, "Transcript"), h("div", { class: "actions" },
      download(investigation, "transcript.html", "Download the report"),
      download(investigation, "transcript.toml", "Download as a case file"))),
    h("div", { class: "report" }, style, exchanges));
  exchanges[0]?.setAttribute("tabindex", -1);
  return exchanges[0];
}

/** Show the transcript that is saved, if any question has been answered. */
export async function restoreTranscript(area, investigation) {
  if (!investigation.outputs.includes("transcript.html")) return;
  showTranscript(area, investigation, await (await fetch(investigation.download("transcript.html"))).text());
}
