// The page of a kind that its form describes: fill that in, or take the sample, and start a run.

import { about } from "./api.js";
import { busy, button, h, link, muted, put } from "./dom.js";
import { Form } from "./form.js";
import { reportOf } from "./reports.js";
import { Transcript } from "./transcript.js";

export const tabs = [["Set up", ""]];

export async function show(area, investigation) {
  const { state } = investigation;
  const kind = about.kinds[investigation.kind];
  const [name, job] = Object.entries(kind.jobs)[0];
  // Questions come one after another, so their answers stay under the form.
  const transcript = job.fields.some(({ type }) => type === "question") && new Transcript(investigation, { heading, answer });

  async function onsubmit(values) {
    const number = await investigation.start(name, values, state.files);
    const file = values.subject ?? values.model ?? values.data;
    if (transcript) return transcript.follow(number);
    if (investigation.title === kind.title) await investigation.rename(`${kind.title}: ${file}`.slice(0, 200));
    location.hash = investigation.page("runs", number);
  }

  const useSample = ({ currentTarget }) => busy(currentTarget, async () => {
    put(currentTarget, "Making the sample");
    const sample = await investigation.call("sample").finally(() => put(currentTarget, "Use a sample"));
    if (!area.isConnected) return;
    Object.assign(state, sample);
    investigation.save(null);
    await show(area, investigation);
    area.querySelector("button").focus();
  });

  const form = new Form(investigation, job, { values: (state.fields ??= {}), files: state.files, onsubmit });
  const takesCode = job.fields.some((field) => ["model", "subject"].includes(field.name));
  const latest = !transcript && investigation.runs.findLast((run) => run.result);
  put(area,
    h("div", { class: "row spread first" }, h("h2", null, job.title), button("Use a sample", useSample)),
    muted(`${job.purpose} `, takesCode && (about.trust ? "Pickles and Python files will run: upload only those that you trust."
      : ["Pickles and Python files need ", h("code", null, "butfor serve --trust"), "."])),
    latest && h("p", null, link(`Run ${latest.number}`, investigation.page("runs", latest.number), null), `: ${latest.result.headline}`),
    form.element, transcript && transcript.element);
  form.refresh();
  if (transcript) await transcript.resume();
}

const heading = ({ result, files }) => [h("h3", null, `${result.subject}, version ${result.case}`),
  h("small", null, `Keep the case file beside ${Object.keys(files).slice(0, 6).join(", ")} of this version, as in each run's folder.`)];

async function answer(run) {
  const report = await reportOf(run);
  const exchanges = [...report.querySelectorAll("article")];
  if (exchanges.length === 1) exchanges[0].firstElementChild.remove(); // its title is the run's number
  return put(report, report.firstChild, exchanges.map((exchange) => h("div", null, [...exchange.childNodes])));
}
