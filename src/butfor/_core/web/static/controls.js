// The control for each type of field. One that must first ask the server returns a promise.

import { bound, choice, h, muted, ticks } from "./dom.js";
import { featuresControl } from "./features.js";
import { fileControl } from "./files.js";
import { questionControl } from "./question.js";

const labeled = ({ name, hint }) => ({ id: `field-${name}`, "aria-describedby": hint ? `hint-${name}` : null });
const setter = ({ name }, form) => (value) => (form.values[name] = value);

/** A number stays a text until the server reads it, so the browser cannot guess at "20,000". */
const typed = (attributes) => (field, form) =>
  bound(form.values, field.name, { ...labeled(field), placeholder: field.default, ...attributes });

/** A select of names. A value that is not among them is dropped. */
function oneOf(field, form, names) {
  if (!names.includes(form.values[field.name])) form.values[field.name] = null;
  const options = [[null, field.required ? "Choose one" : "None"], ...names.map((name) => [name])];
  return choice(options, form.values[field.name], setter(field, form), labeled(field));
}

/** A control that is made from the table's columns, once they are known. */
const fromColumns = (make, without = () => null) => (field, form, isCurrent) =>
  (form.shown.data ? form.listColumns().then((columns) => (isCurrent() ? make(field, form, columns) : null)) : without(field));

/** A part for each column that another field names, and that `fits`. The value has a key for each. */
const perColumn = (fits, part) => fromColumns((field, form, columns) => {
  const named = columns.filter((column) => [form.shown[field.of[1]]].flat().includes(column.name) && fits(column));
  const [before, now] = [form.values[field.name] ?? {}, (form.values[field.name] = {})];
  const parts = named.map((column) => {
    const set = (value) => (value?.length ? (now[column.name] = value) : delete now[column.name]);
    return [h("span", null, column.name), part(column, before[column.name], set, `${field.label}: ${column.name}`)];
  });
  return parts.length ? h("div", { class: "per-column" }, parts) : null;
});

const hasValues = ({ values }) => values.length > 0;
const isFew = ({ values, numeric }) => values.length > 0 && !(numeric && values.length > 12);

export const CONTROLS = {
  text: typed({}),
  date: typed({ type: "date" }),
  number: typed({}),
  whole: typed({ inputmode: "numeric" }),
  percent: typed({ inputmode: "decimal" }),
  choice: (field, form) => choice(Object.entries(field.options), form.values[field.name] || field.default || "", setter(field, form), labeled(field)),
  ticks: (field, form) => ticks(Object.entries(field.options), form.values[field.name], setter(field, form)),
  file: (field, form) => fileControl(field, form, labeled(field)),
  files: (field, form) => fileControl(field, form, labeled(field)),
  member(field, form) {
    const names = (form.shown[field.of[0]] ?? []).filter((name) => new RegExp(field.pattern, "i").test(name));
    if (!names.includes(form.values[field.name]) && !(field.pattern && field.name in form.values)) form.values[field.name] = likeliest(names);
    return Promise.resolve(oneOf(field, form, names));
  },
  column: fromColumns((field, form, columns) => oneOf(field, form, columns.map(({ name }) => name)),
    (field) => choice([[null, "Choose a table first"]], null, () => {}, { ...labeled(field), disabled: true })),
  columns: fromColumns((field, form, columns) => {
    const names = columns.map(({ name }) => name);
    form.values[field.name] = (form.values[field.name] ?? []).filter((name) => names.includes(name));
    return ticks(names.map((name) => [name]), form.values[field.name], setter(field, form));
  }, () => muted("They are listed once there is a table.")),
  values: perColumn(isFew, ({ values }, before = [], set, label) => {
    const kept = values.filter((value) => before.includes(value));
    set(kept);
    return ticks(values.map((value) => [value]), kept, set, label);
  }),
  value: perColumn(hasValues, ({ values }, before, set, label) => {
    const kept = values.includes(before) ? before : null;
    set(kept);
    return choice([[null, "None"], ...values.map((value) => [value])], kept, set, { "aria-label": label });
  }),
  bands: perColumn(({ numeric }) => numeric, (_, before, set, label) => {
    set(before);
    return h("input", { "aria-label": label, value: before, oninput: ({ target }) => set(target.value) });
  }),
  features: featuresControl,
  question: questionControl,
};

/** The types whose control has several parts, and so a legend in place of a label. */
export const GROUPS = ["ticks", "columns", "values", "value", "bands", "features", "question"];

/** A case file comes before a program, and that before a model. */
function likeliest(names) {
  const patterns = [/case[^/]*\.toml$/i, /\.(c|cc|cpp|cxx|py|smt2)$/i, /\.(?!(toml|csv|h|hpp|md)$)\w+$/i, /\.toml$/i, /./];
  return patterns.map((pattern) => names.find((name) => pattern.test(name))).find(Boolean) ?? null;
}
