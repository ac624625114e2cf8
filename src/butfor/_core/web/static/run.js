// One run: what was asked, what it found, its download, and the jobs that go on from it.

import { about, address, fileAt } from "./api.js";
import { button, download, h, link, muted, note, problem, put, when } from "./dom.js";
import { Form } from "./form.js";
import { showPeople } from "./people.js";
import { follow } from "./progress.js";
import { reportOf } from "./reports.js";

const ENDINGS = { running: "Running", cancelled: "Cancelled", failed: "Failed" };

export const titleOf = (investigation, run) => about.kinds[investigation.kind].jobs[run.job]?.title ?? `Earlier work (${run.job})`;
export const outcomeOf = ({ status, result, error }) => [ENDINGS[status], result?.headline ?? error].filter(Boolean).join(": ");
export const askedOf = (run) => [...run.asked, ...(run.result?.asked ?? [])];
export const folderLink = ({ path }, { number }, kind) =>
  download("Download the folder", address(`api/${path}/runs/${number}/folder`), kind, `Download the folder of run ${number}`);

export async function showRun(area, investigation, number, sequel) {
  const { jobs } = about.kinds[investigation.kind];
  let run = await investigation.run(number);
  const [asked, outcome] = [h("ul", { class: "asked", "aria-label": "What was asked" }), h("div")];
  const showAsked = () => put(asked, askedOf(run).filter(({ minor }) => !minor).map(({ label, text }) => h("li", null, h("span", null, `${label}: `), text)));
  const to = (other) => link(`run ${other}`, investigation.page("runs", other), null);
  showAsked();
  put(area, sequel ? h("p", null, "Going on from ", to(run.number), `: ${outcomeOf(run)}`)
    : h("div", { class: "row spread first" }, h("h2", null, `Run ${run.number}: ${titleOf(investigation, run)}`),
      muted(when(run.started), run.parent && [", from ", to(run.parent)])), asked, outcome);
  if (sequel) return sequel === "people" ? showPeople(outcome, investigation, run) : showSequel(outcome, investigation, run, sequel);

  if (!(run = await follow(outcome, investigation, number))) return null;
  showAsked();
  const { result, status } = run;
  const earlier = investigation.runs.findLast((other) => other.number < run.number && other.status === "done" && other.job === run.job);
  const isOwn = run.job === Object.keys(jobs)[0] && run.form && jobs[run.job].fields.length > 0;
  const again = async () => {
    Object.assign(investigation.state, { fields: run.form, files: { ...investigation.state.files, ...run.files } });
    await investigation.save(null);
    location.hash = investigation.page();
  };
  const next = h("div", { class: "actions" },
    isOwn && result && run.job === "audit" && link("Open a person", investigation.page("runs", number, "people")),
    isOwn && result && Object.entries(jobs).slice(1).map(([name, job]) => link(job.title, investigation.page("runs", number, name))),
    isOwn && button("Change these settings", again),
    run.parent && link("Try again", investigation.page("runs", run.parent, run.job)),
    earlier && result && link(`Compare with run ${earlier.number}`, investigation.page("compare", earlier.number, number)));
  if (!result) {
    return put(outcome, status === "failed" ? problem(run.error) : note("It was cancelled, and has no result."),
      earlier && h("p", null, "The result of ", to(earlier.number), ` stands: ${earlier.result?.headline}`), next);
  }
  const files = { ...(result.page && { [result.page]: "Report" }), ...result.downloads };
  return put(outcome,
    status === "cancelled" && note("It was cancelled. This is what it had found until then."), result.notes?.map(note),
    h("div", { class: `verdict ${result.tone}`, role: "status" }, h("h2", null, result.headline), h("div", { class: "actions" },
      folderLink(investigation, run, "button primary"),
      Object.entries(files).map(([name, text]) => download(text, fileAt(name, run.outputs[name]))))),
    result.report && h("small", null, "The folder has the report and all its inputs, people's rows too, so that anyone can check it with butfor verify."),
    next, await reportOf(run));
}

/** A job that takes its model, table and features from a run, and not from the draft. */
function showSequel(area, investigation, run, name) {
  const job = about.kinds[investigation.kind].jobs[name];
  const values = ((investigation.state.sequels ??= {})[name] ??= {});
  for (const field of job.fields) if (field.shared) values[field.name] = run.form[field.name];
  // Kept apart from the draft's, which may have other versions under the same names.
  const files = Object.assign(((investigation.state.sequelFiles ??= {})[name] ??= {}), run.files);
  const onsubmit = async (shown) => {
    location.hash = investigation.page("runs", await investigation.start(name, shown, files, run.number));
  };
  const form = new Form(investigation, job, { values, files, inherited: ({ shared }) => shared, onsubmit });
  put(area, h("h2", null, job.title), muted(job.purpose), form.element);
  form.refresh();
}
