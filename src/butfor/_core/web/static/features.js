// Correcting the schema, ticking the protected features, and starting the audit.

import { bound, button, choice, debounced, field, h, hidden, note, problem, put, table } from "./dom.js";

const TYPES = [["integer", "Whole number"], ["real", "Number"], ["category", "Category"]];
const MOST_VALUES_LISTED = 1000;

export function showFeatures(area, investigation, go) {
  const { state } = investigation;
  const { domain } = state;
  const save = debounced(() => investigation.save());
  const status = h("div");
  const rows = h("div");

  function showRows() {
    const all = [...domain.features, ...state.spare];
    put(rows, table(["Protected", "Feature", "Type", "Values", "May be missing", hidden("Remove")],
      all.map((feature) => row(feature, state, showRows)), { class: "form stacked" }));
  }

  async function start(event) {
    event.preventDefault();
    if (!state.protected.length) return put(status, problem("Tick at least one protected feature."));
    const ticked = state.spare.filter((feature) => state.protected.includes(feature.name));
    const { model, data, threshold, tolerance, where, seconds } = state;
    await investigation.start("audit", {
      model, data, threshold, tolerance, where, seconds,
      function: state.function,
      protected: state.protected,
      domain: { ...domain, features: [...domain.features, ...ticked] },
    });
    return go("Findings");
  }

  const classes = state.classes.length ? state.classes : domain.decision.classes;
  const favor = (value) => (domain.decision.favorable = value);
  const constraints = h("textarea", {
    rows: 2,
    value: domain.constraints.join("\n"),
    oninput: ({ target }) => (domain.constraints = lines(target.value)),
  });
  showRows();
  put(area, h("form", { onsubmit: start, oninput: save, onchange: save },
    h("h2", null, "Which features are protected?"),
    h("p", { class: "muted" }, "The values below say who counts as a possible person. Correct them where they are too narrow or too wide."),
    state.notes.map(note), rows,
    h("div", { class: "fields" },
      field("The decision that people want", classes.length
        ? choice([[null, "Not stated"], ...classes.map((each) => [each])], domain.decision.favorable, favor)
        : bound(domain.decision, "favorable")),
      domain.decision.classes.length > 0 && field("The decisions", valuesOf(asCategory(domain.decision)),
        "In the order of the model's outputs. Of two, a high score means the second."),
      field("Seconds to spend", bound(state, "seconds", { type: "number", min: 0.1, required: true }), "More time narrows the proof.")),
    h("details", null, h("summary", null, "More options"), h("div", { class: "fields" },
      field("Only these people", bound(state, "where"), "A condition, such as age <= 40"),
      field("Threshold", bound(state, "threshold", { type: "number" }), "If it is not the model's own"),
      field("Tolerance", bound(state, "tolerance", { type: "number", min: 0 }), "For a score: how far it may move"),
      field("Constraints", constraints, "What holds of everyone, one on each line"))),
    state.unsure && h("label", { class: "tick note" }, h("input", { type: "checkbox", required: true }),
      "The features, their values and the decisions are in the order that the model expects."),
    h("div", { class: "actions" }, h("button", { class: "primary" }, "Run the audit")), status));
}

function row(feature, state, redraw) {
  const { name } = feature;
  const tick = (label, checked, onchange) =>
    h("input", { type: "checkbox", "aria-label": `${label}: ${name}`, checked, onchange: ({ target }) => onchange(target.checked) });
  const protect = (on) => (state.protected = [...state.protected.filter((each) => each !== name), ...(on ? [name] : [])]);
  const values = h("td", { class: "values" }, valuesOf(feature));
  const retype = (type) => put(values, valuesOf(retyped(feature, type)));
  const remove = () => {
    protect(false);
    state.domain.features = state.domain.features.filter((each) => each !== feature);
    state.spare.push({ ...feature, input: false });
    redraw();
  };
  return h("tr", null,
    h("td", { "data-label": "Protected" }, tick("Protected", state.protected.includes(name), protect)),
    h("th", { scope: "row" }, name, !feature.input && h("small", null, "not given to the model")),
    h("td", null, choice(TYPES, feature.type, retype, { "aria-label": `Type: ${name}`, disabled: feature.columns.length > 0 })),
    values,
    h("td", { "data-label": "May be missing" }, tick("May be missing", feature.missing, (on) => (feature.missing = on))),
    h("td", null, feature.input && state.unsure && button("Not an input", remove, "quiet", `Not an input: ${name}`)));
}

/** The classes, dressed as a feature so that they are edited in the same way. */
const asCategory = (decision) => ({
  name: "the decisions",
  type: "category",
  get values() { return decision.classes; },
  set values(classes) { decision.classes = classes; },
});

function valuesOf(feature) {
  const label = (what) => ({ "aria-label": `${what}: ${feature.name}` });
  if (feature.type === "category") {
    // A value that is typed again keeps the type and the spaces that it had.
    const known = new Map(feature.values.map((value) => [String(value).trim(), value]));
    const numeric = feature.values.every((value) => typeof value === "number");
    const read = (text) => known.get(text) ?? (numeric && Number.isFinite(Number(text)) ? Number(text) : text);
    return h("textarea", {
      ...label("Values, one on each line"),
      rows: Math.min(3, feature.values.length),
      value: [...known.keys()].join("\n"),
      oninput: ({ target }) => (feature.values = lines(target.value).map(read)),
    });
  }
  const end = (key, what) => bound(feature, key, { ...label(what), type: "number", required: true });
  const bands = h("input", {
    ...label("Bands start at"),
    placeholder: "bands",
    title: "Where each group starts, such as: 40 62",
    pattern: "[\\-\\d.,; ]*",
    value: feature.bands.join(" "),
    oninput: ({ target }) => (feature.bands = (target.value.match(/-?[\d.]+/g) ?? []).map(Number)),
  });
  return h("div", { class: "row" }, end("min", "Least"), "to", end("max", "Greatest"), bands);
}

function retyped(feature, type) {
  if (type === "category") {
    const count = Math.min(MOST_VALUES_LISTED, Math.floor(feature.max - feature.min) + 1);
    const values = Array.from({ length: count }, (_, step) => feature.min + step);
    return Object.assign(feature, { type, values, min: null, max: null, bands: [] });
  }
  const numbers = feature.values.map(Number).filter(Number.isFinite);
  const ends = numbers.length ? { min: Math.min(...numbers), max: Math.max(...numbers) } : {};
  return Object.assign(feature, { type, values: [] }, ends);
}

const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);
