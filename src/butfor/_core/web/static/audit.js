// An audit, step by step: files, features, findings, people, locate and repair.

import { about } from "./api.js";
import { bound, button, field, h, problem, put } from "./dom.js";
import { showFeatures } from "./features.js";
import { fileCard, filesElsewhere, isTable, isToml } from "./files.js";
import { latest, run } from "./jobs.js";
import { showPeople } from "./people.js";
import { download, report } from "./reports.js";
import { showSteps } from "./steps.js";

export function show(root, investigation) {
  const { state, jobs } = investigation;
  const step = (name, ready, view) => ({ name, ready, show: (area, ...more) => view(area, investigation, ...more) });
  return showSteps(root, investigation, [
    step("Files", () => true, showFiles),
    step("Features", () => state.domain, showFeatures),
    step("Findings", () => jobs.audit, showFindings),
    step("People", () => jobs.audit, showPeople),
    step("Locate", () => jobs.audit, sequel(LOCATE)),
    step("Repair", () => jobs.audit, sequel(REPAIR)),
  ]);
}

async function showFiles(area, investigation, go) {
  const { state } = investigation;
  const elsewhere = await filesElsewhere(investigation);
  const status = h("div");
  const card = (options) => fileCard(investigation, elsewhere, options);

  async function describe(event) {
    event?.preventDefault();
    const { model, data, schema_file, label } = state;
    const given = { model: model ?? "", function: state.function, data, schema_file, label };
    if (!model || !(data || schema_file)) {
      return put(status, problem("Choose a model, and a table or a schema."));
    }
    const described = await run(status, investigation, "describe", given, next);
    if (!described) return null;
    Object.assign(state, { unsure: false, protected: [], seconds: 10, points: 1 }, described);
    if (investigation.title === "Audit a model") retitle(investigation, `Audit of ${model}`);
    return go("Features");
  }

  async function useSample({ currentTarget }) {
    const files = await run(status, investigation, "sample", {}, currentTarget);
    if (!files) return;
    Object.assign(state, files, { label: null });
    await investigation.refresh();
    await describe();
  }

  const next = h("button", { class: "primary" }, "Continue");
  put(area, h("form", { onsubmit: describe },
    h("h2", null, "What is to be audited?"),
    h("p", { class: "muted" }, `Files of up to ${about.uploadLimit / 2 ** 20} MB each. `,
      about.trust ? "Pickles and Python files will run: upload only those that you trust."
        : "Nothing that you upload runs as code."),
    h("div", { class: "cards even" },
      card({ key: "model", title: "Model", hint: "Keras, ONNX, XGBoost, LightGBM or skops.", fits: (name) => !isToml(name) && (!isTable(name) || name.endsWith(".txt")) }),
      card({ key: "data", title: "Table", hint: "Real people, as CSV, Parquet or Excel.", fits: isTable }),
      card({ key: "schema_file", title: "Schema", hint: "Optional: else it is inferred from the table.", fits: isToml })),
    h("div", { class: "fields" },
      field("Column with the true outcome", bound(state, "label"), "Optional. It gives error rates, and a repair needs it."),
      about.trust && field("Function, in a Python file", bound(state, "function", { placeholder: "predict" }))),
    h("div", { class: "actions" }, next, button("Use a sample lender instead", useSample))), status);
}

function retitle(investigation, title) {
  document.querySelector("h1.title input").value = investigation.title = title;
}

async function showFindings(area, investigation, go) {
  const result = await latest(area, investigation, "audit");
  if (!result) return;
  put(area, report(result.page,
    download(investigation, "audit.html", "Download the report"),
    download(investigation, "audit.json", "JSON"),
    download(investigation, "schema.toml", "Schema"),
    button("Open a person", () => go("People"))));
  area.querySelector("h2").focus({ preventScroll: true });
}

const LOCATE = {
  action: "locate",
  title: "Where does the network carry it?",
  purpose: "Each part of the network is changed in turn, to see which changes remove the witnesses.",
  verb: "Find the suspects",
};

const REPAIR = {
  action: "repair",
  title: "Can it be repaired?",
  purpose: "A network's suspect weights are tuned on witnesses; trees and linear models are made blind. You get a new file; the original stays as it is.",
  verb: "Try a repair",
  fields: (state) => field("Accuracy that may be lost, in points", bound(state, "points", { type: "number", min: 0, max: 99 })),
  given: (state) => ({ max_loss: state.points / 100 }),
};

/** A step that goes on from the audit, with the same files and question. */
const sequel = ({ action, title, purpose, verb, fields, given }) => async (area, investigation) => {
  const audited = await latest(area, investigation, "audit");
  if (!audited) return;
  const { state } = investigation;
  const outcome = h("div");
  const show = (result) => result && put(outcome, report(result.page,
    result.file && download(investigation, result.file, "Download the repaired model"),
    download(investigation, `${action}.html`, "Download the report")));
  const start = async ({ currentTarget }) =>
    show(await run(outcome, investigation, action, { ...audited.asked, ...given?.(state) }, currentTarget));
  put(area, h("h2", null, title), h("p", { class: "muted" }, purpose), fields && h("div", { class: "fields" }, fields(state)),
    h("div", { class: "actions" }, button(verb, start, "primary")), outcome);
  show(await latest(outcome, investigation, action));
};
