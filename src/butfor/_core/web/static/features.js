// The table of features: correcting the schema, and ticking those that are protected.

import { bound, button, choice, field, h, hidden, muted, note, put, same, table, tick } from "./dom.js";

const TYPES = [["integer", "Whole number"], ["real", "Number"], ["category", "Category"]];
const MOVES = [[null, "Freely"], ["never", "Never"], ["up", "Only up"], ["down", "Only down"]];

export async function featuresControl({ name, of, allows }, form, isCurrent) {
  const given = Object.fromEntries(of.map((own) => [own, form.shown[own] ?? null]));
  if (!given.model || !(given.data || given.schema_file)) return muted("They are listed once there is a model, and a table or a schema.");
  const source = of.map((own) => form.files[given[own]] ?? given[own]);
  if (!same(source, form.values[name]?.source)) {
    const described = await form.call("describe", given);
    if (!isCurrent()) return null;
    form.values[name] = { ...withEdits(described, form.values[name] ?? {}), source };
  }
  return editor(form.values[name], form, allows.includes("reasons"));
}

/** Keep the user's edits to each part that the new files describe as the old ones did. */
function withEdits(described, { original, domain: edited, spare = [], protected: ticked = [] }) {
  const { domain } = structuredClone(described);
  const named = (features, name) => features.find((feature) => feature.name === name);
  const isAsBefore = (feature) => same(feature, named(original?.features ?? [], feature.name));
  const removed = domain.features.filter((feature) => isAsBefore(feature) && !named(edited.features, feature.name));
  domain.features = domain.features.filter((feature) => !removed.includes(feature))
    .map((feature) => (isAsBefore(feature) ? named(edited.features, feature.name) : feature));
  for (const part of ["constraints", "decision"]) if (same(domain[part], original?.[part])) domain[part] = edited[part];
  const others = [...described.spare, ...removed.map(({ name }) => named(spare, name))];
  const kept = ticked.filter((name) => named([...domain.features, ...others], name));
  return { ...described, original: described.domain, domain, spare: others, protected: kept };
}

function editor(state, form, forReasons) {
  const { domain } = state;
  const rows = h("div");
  const showRows = () => put(rows, table(
    ["Protected", "Feature", "Type", "Values", "May be missing", ...(forReasons ? ["Can change"] : []), hidden("Remove")],
    [...domain.features, ...state.spare].map((feature) => row(feature, state, form, forReasons, showRows)), { class: "form stacked" }));
  const classes = state.classes.length ? state.classes : domain.decision.classes;
  const favor = (value) => (domain.decision.favorable = value);
  const constraints = h("textarea", {
    rows: 2,
    value: domain.constraints.join("\n"),
    oninput: ({ target }) => (domain.constraints = lines(target.value)),
  });
  showRows();
  return [
    state.notes.map(note), rows,
    domain.links.map((link) => muted(`By the schema, ${link.feature} changes together with ${link.follows}.`)),
    h("div", { class: "fields" },
      field("The decision that people want", classes.length
        ? choice([[null, "Not stated"], ...classes.map((own) => [own])], domain.decision.favorable, favor)
        : bound(domain.decision, "favorable")),
      domain.decision.classes.length > 0 && field("The decisions", valuesOf(asCategory(domain.decision)),
        "In the order of the model's outputs. Of two, a high score means the second."),
      field("Constraints", constraints, "Optional: what holds of everyone, one on each line.")),
    state.unsure && h("div", { class: "note" }, tick("The features, their values and the decisions are in the order that the model expects.",
      state.confirmed, (on) => (state.confirmed = on))),
  ];
}

function row(feature, state, form, forReasons, redraw) {
  const { name } = feature;
  const label = (what) => ({ "aria-label": `${what}: ${name}` });
  const protect = (on) => (state.protected = [...state.protected.filter((own) => own !== name), ...(on ? [name] : [])]);
  const values = h("td", { class: "values" }, valuesOf(feature));
  const retype = (type) => put(values, valuesOf(retyped(feature, type, form.columns?.find((column) => column.name === name))),
    type === "category" && h("small", null, "A network that takes plain numbers gets each value's place in this list, from 0."));
  const remove = () => {
    protect(false);
    state.domain.features = state.domain.features.filter((own) => own !== feature);
    state.spare.push({ ...feature, input: false });
    redraw();
    form.changed();
  };
  return h("tr", null,
    h("td", { "data-label": "Protected" }, tick(null, state.protected.includes(name), protect, `Protected: ${name}`)),
    h("th", { scope: "row" }, name, !feature.input && h("small", null, "not given to the model")),
    h("td", null, choice(TYPES, feature.type, retype, { ...label("Type"), disabled: feature.columns.length > 0 })),
    values,
    h("td", { "data-label": "May be missing" }, tick(null, feature.missing, (on) => (feature.missing = on), `May be missing: ${name}`)),
    forReasons && h("td", { class: "reason", "data-label": "Can change" },
      choice(MOVES, feature.moves ?? null, (moves) => (feature.moves = moves), label("Can change")),
      bound(feature, "reason", { ...label("Your wording"), placeholder: "Your wording" })),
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
      rows: Math.max(2, Math.min(3, feature.values.length)),
      required: true,
      value: [...known.keys()].join("\n"),
      oninput: ({ target }) => (feature.values = lines(target.value).map(read)),
    });
  }
  const end = (key, what) => bound(feature, key, { ...label(what), type: "number", required: true });
  const bands = h("input", {
    ...label("Bands start at"),
    placeholder: "bands",
    title: "Where each group starts, with no commas, such as: 40 62",
    pattern: "[; ]*(-?\\d*\\.?\\d+([; ]+|$))*",
    value: feature.bands.join(" "),
    oninput: ({ target }) => (feature.bands = (target.value.match(/-?[\d.]+/g) ?? []).map(Number)),
  });
  return h("div", { class: "row" }, end("min", "Least"), "to", end("max", "Greatest"), bands);
}

/** A category starts with the values that the table has, and with none if those are not known. */
function retyped(feature, type, column) {
  if (type === "category") {
    const values = (column?.values ?? []).map((text) => (column.numeric ? Number(text) : text));
    return Object.assign(feature, { type, values, min: null, max: null, bands: [] });
  }
  const areNumbers = feature.values.length && feature.values.every((value) => Number.isFinite(Number(value)));
  const ends = areNumbers ? { min: Math.min(...feature.values), max: Math.max(...feature.values) } : {};
  return Object.assign(feature, { type, values: [] }, ends);
}

const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);
