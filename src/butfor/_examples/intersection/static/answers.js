// The transcript: each question with its answer, the latest first, and the files to ask them again.

import { button, h, hidden, put, table } from "../../static/dom.js";
import { download } from "../../static/reports.js";

/** Return the element of the latest answer. `onshow(exchange, play)` puts one on the road. */
export function showAnswers(area, investigation, exchanges, sources, onshow) {
  const cards = exchanges.map((exchange, index) => card(exchange, index + 1, onshow)).reverse();
  put(area, cards.length > 0 && [
    h("h2", null, "Transcript"),
    cards,
    h("h3", null, "Take it with you"),
    h("p", { class: "muted" }, "Save the case file and the code in one folder. ", h("code", null, "butfor ask transcript.toml"), " then gives the same answers."),
    h("div", { class: "actions" },
      download(investigation, "transcript.toml", "Download as a case file"),
      sources.map((name) => download(investigation, name, name, "files")),
      download(investigation, "transcript.html", "Download the report")),
  ]);
  return cards[0];
}

function card(exchange, number, onshow) {
  const { question, answer, verdict, scenario, changed, seconds } = exchange;
  const row = ([name, ...values]) => h("tr", null, h("th", { scope: "row" }, name), values.map((value) => h("td", null, value)));
  const act = (text, play) => button([text, hidden(`: answer ${number}`)], () => onshow(exchange, play), "quiet");
  return h("article", { class: "card exchange", tabindex: -1 },
    h("p", null, h("span", { class: "muted" }, `${number}. `), question),
    h("p", { class: `said ${["yes", "no"].includes(answer) ? "" : "unknown"}` }, verdict, scenario && !changed.length && " The log itself shows it."),
    changed.length > 0 && table(["What differs", "As logged", "In the scenario"], changed.map(row)),
    h("div", { class: "row spread" },
      h("div", null, scenario && [act("Show on the road", false), act("Play it forward", true)]),
      h("small", null, `${seconds.toFixed(2)} s`)));
}
