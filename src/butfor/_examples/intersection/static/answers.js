// The transcript: each question with its answer, under the scene that it is about.

import { button, h, hidden, table } from "../../static/dom.js";
import { Transcript } from "../../static/transcript.js";

/** `onshow(result, play)` puts an answer's scenario on the road. */
export function transcriptOf(investigation, isThisScene, onshow) {
  function heading({ result }) {
    const scenes = [...new Set(investigation.runs.map((run) => run.result?.case).filter(Boolean))];
    return [h("h3", null, `Scene ${scenes.indexOf(result.case) + 1}${isThisScene(result.cars) ? ", which is on the road" : ""}`),
      h("small", null, `It starts with ${result.asked[1].text}. The case file goes in the folder of any of its runs.`)];
  }

  function answer({ number, result }) {
    const { asked, headline, scenario, changed, seconds } = result;
    const row = ([name, ...values]) => h("tr", null, h("th", { scope: "row" }, name), values.map((value) => h("td", null, value)));
    const act = (text, play) => button([text, hidden(`: run ${number}`)], () => onshow(result, play), "quiet");
    return [
      h("p", null, asked[0].text),
      h("p", { class: `said ${["yes", "no"].includes(result.answer) ? "" : "unknown"}` }, headline, scenario && !changed.length && " The log itself shows it."),
      changed.length > 0 && table(["What differs", "As logged", "In the scenario"], changed.map(row)),
      h("div", { class: "row spread" },
        h("div", null, scenario && [act("Show on the road", false), act("Play it forward", true)]),
        h("small", null, `${seconds.toFixed(2)} s`)),
    ];
  }

  return new Transcript(investigation, { heading, answer });
}
