// Questioning a program or a model: choose the case, then ask one question after another.

import { about } from "./api.js";
import { bound, button, debounced, field, h, note, problem, put } from "./dom.js";
import { fileCard, filesElsewhere, isTable, isToml } from "./files.js";
import { latest, run } from "./jobs.js";
import { questionForm } from "./question.js";
import { showSteps } from "./steps.js";
import { restoreTranscript, showTranscript } from "./transcript.js";

export function show(root, investigation) {
  return showSteps(root, investigation, [
    { name: "Case", ready: () => true, show: (area, go) => showCase(area, investigation, go) },
    { name: "Questions", ready: () => investigation.state.opened, show: (area) => showQuestions(area, investigation) },
  ]);
}

async function showCase(area, investigation, go) {
  const { state } = investigation;
  const elsewhere = await filesElsewhere(investigation);
  const status = h("div");

  async function open(event) {
    event?.preventDefault();
    const { file, entry, schema_file } = state;
    if (!file) return put(status, problem("Choose a case file, a program or a model."));
    const opened = await run(status, investigation, "open", { file, entry, schema_file }, next);
    return opened && (Object.assign(state, { opened, form: null }), go("Questions"));
  }

  async function useSample({ currentTarget }) {
    const files = await run(status, investigation, "sample", {}, currentTarget);
    if (!files) return;
    Object.assign(state, files, { entry: null, schema_file: null });
    await investigation.refresh();
    await open();
  }

  const pick = (names) => names.find(isToml) ?? names.find((name) => !/\.h(pp)?$/.test(name)) ?? names[0];
  const next = h("button", { class: "primary" }, "Continue");
  put(area, h("form", { onsubmit: open },
    h("h2", null, "What is to be questioned?"),
    h("p", { class: "muted" }, `Files of up to ${about.uploadLimit / 2 ** 20} MB each. C and C++ run only in a sandbox.`,
      !about.trust && " Python needs butfor serve --trust."),
    h("div", { class: "cards even" },
      fileCard(investigation, elsewhere, {
        key: "file", title: "Case or subject", pick, fits: (name) => !isTable(name),
        hint: "A case file together with the files that it names; or just a program or a model.",
      }),
      fileCard(investigation, elsewhere, { key: "schema_file", title: "Schema", hint: "Only for a model without a case file.", fits: isToml })),
    h("div", { class: "fields" }, field("Function that decides", bound(state, "entry"), "Only for a program without a case file.")),
    h("div", { class: "actions" }, next, button("Use a sample loan decision instead", useSample))), status);
}

async function showQuestions(area, investigation) {
  const { state } = investigation;
  const { source, case: described } = state.opened;
  const readBack = h("div", { class: "read-back", role: "status" });
  const status = h("div");
  const transcript = h("div");
  let turn = 0;

  const rewordSoon = debounced(async () => {
    const own = ++turn;
    investigation.save();
    const worded = await (async () => investigation.call("read_back", { ...source, question: form.question() }))()
      .then((text) => h("p", null, text), (error) => h("p", { class: "muted" }, error.message));
    if (own === turn) put(readBack, worded).ariaBusy = "false";
  }, 250);

  function reword() {
    readBack.ariaBusy = "true";
    rewordSoon();
  }

  async function ask(question, control) {
    const result = await run(status, investigation, "ask", { ...source, question }, control);
    if (result) showTranscript(transcript, investigation, result.page)?.focus();
  }

  function submit(event) {
    event.preventDefault();
    try {
      return ask({ ...form.question(), name: `Asked ${new Date().toLocaleString()}` }, asking);
    } catch (error) {
      return put(status, problem(error.message));
    }
  }

  const form = questionForm(described, (state.form ??= {}));
  const asking = h("button", { class: "primary" }, "Ask");
  const own = isToml(source.file) && button("Ask the case file's own questions", ({ currentTarget }) => ask(null, currentTarget));
  put(area,
    h("form", { onsubmit: submit, oninput: reword, onchange: reword },
      h("h2", null, described.title || described.subject), described.notes.map(note), form.element,
      h("h3", null, "Your question"), readBack, h("div", { class: "actions" }, asking, own)),
    status, transcript);
  reword();
  await restoreTranscript(transcript, investigation);
  const last = await latest(status, investigation, "ask"); // it may still be running
  if (last) showTranscript(transcript, investigation, last.page);
}
