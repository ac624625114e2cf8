// A form made from a subject's inputs, where each is as logged, a value, a range or a set.

import { bound, choice, field, h, put, shown, table } from "./dom.js";

const KINDS = [
  ["might", "Might it… (in any scenario)"],
  ["would", "Would it… (in every scenario)"],
  ["did", "Did it… (as logged)"],
  ["boundary", "Where does it change?"],
  ["why", "Which facts force it?"],
];
const RELATIONS = [["==", "is"], ["!=", "is not"], ["<", "is below"], [">", "is above"], ["<=", "is at most"], [">=", "is at least"]];
const MOST_ROWS = 60;

/** Return the form's element, and `question()`. What the user enters is kept in `saved`. */
export function questionForm(described, saved) {
  Object.assign(saved, { kind: "might", relation: "==", inputs: [], ...saved });
  const entries = described.inputs.map((input, index) => {
    const known = Object.hasOwn(described.facts, input.name) || !input.required;
    const entered = (saved.inputs[index] ??= { mode: known ? "logged" : "value", set: [] });
    const logged = known ? (described.facts[input.name] ?? input.initial) : undefined;
    return { input, entered, logged, title: titleOf(described, input.name), options: optionsOf(described, input) };
  });

  const rows = h("div");
  const showRows = (filter = "") => {
    const matching = entries.filter(({ title, input }) => `${title} ${input.name}`.toLowerCase().includes(filter.toLowerCase()));
    put(rows, table(["Input", "As logged", "In the question", "Values"], matching.slice(0, MOST_ROWS).map(row), { class: "form stacked" }),
      matching.length > MOST_ROWS && h("p", { class: "muted" }, `${matching.length - MOST_ROWS} more: find them by name.`));
  };
  showRows();

  const results = optionsOf(described, { name: "result", values: described.results ?? [] });
  saved.expected ??= results[0]?.[0] ?? null;
  const element = h("div", null,
    h("div", { class: "fields" },
      field("Kind of question", choice(KINDS, saved.kind, (kind) => (saved.kind = kind))),
      field(`Outcome: ${titleOf(described, "result")}`, choice(RELATIONS, saved.relation, (relation) => (saved.relation = relation))),
      field("This value", results.length ? choice(results, saved.expected, (value) => (saved.expected = value)) : bound(saved, "expected"))),
    entries.length > MOST_ROWS && field("Find an input", h("input", { type: "search", oninput: ({ target }) => showRows(target.value) })),
    rows,
    h("details", null, h("summary", null, "More options"), h("div", { class: "fields" },
      field("Another outcome", bound(saved, "outcome"), "A condition, such as: result > 0 and count == 1"),
      field("Also assume", bound(saved, "assume"), "A condition on varied inputs, such as: a < b"),
      h("label", { class: "tick" }, h("input", { type: "checkbox", checked: saved.exclude, onchange: ({ target }) => (saved.exclude = target.checked) }),
        "Leave out the logged scenario"))));
  return { element, question: () => toQuestion(saved, entries) };
}

const titleOf = ({ names }, name) => (Object.hasOwn(names, name) ? names[name] : name);

/** The [value, label] pairs that the case gives for an input or an output. */
function labeled({ labels }, name) {
  const typed = (key) => (/^(true|false)$/i.test(key) ? /^t/i.test(key) : Number.isFinite(Number(key)) ? Number(key) : key);
  return Object.entries(Object.hasOwn(labels, name) ? labels[name] : {}).map(([key, label]) => [typed(key), label]);
}

function optionsOf(described, { name, kind, values }) {
  const labels = labeled(described, name);
  const all = values.length ? values : kind === "bool" ? [false, true] : labels.map(([value]) => value);
  const same = (one, other) => one === other || (typeof one !== "string" && Number(one) === Number(other));
  return all.map((value) => [value, labels.find(([key]) => same(key, value))?.[1] ?? shown(value)]);
}

function row({ input, entered, logged, title, options }) {
  const modes = [
    logged !== undefined && ["logged", "As logged"],
    ["value", "A value"],
    !options.length && ["range", "A range"],
    ["set", "One of a set"],
    ["any", "Anything"],
  ].filter(Boolean);
  const label = (what) => ({ "aria-label": `${what}: ${title}` });
  const number = (key, what) => bound(entered, key, { ...label(what), type: "number", min: input.min, max: input.max });
  const tick = ([value, text]) => h("label", { class: "tick" }, h("input", {
    type: "checkbox",
    checked: entered.set.includes(value),
    onchange: ({ target }) => (entered.set = [...entered.set.filter((each) => each !== value), ...(target.checked ? [value] : [])]),
  }), text);
  entered.value ??= logged ?? options[0]?.[0] ?? null;
  const controls = {
    value: () => (options.length ? choice(options, entered.value, (value) => (entered.value = value), label("Value")) : number("value", "Value")),
    range: () => h("div", { class: "row" }, number("low", "From"), "to", number("high", "To")),
    set: () => (options.length ? h("div", { class: "ticks", role: "group", ...label("Set") }, options.map(tick))
      : bound(entered, "listed", { ...label("Set"), placeholder: "1, 2, 5" })),
  };
  const cell = h("td", { class: "values" }, controls[entered.mode]?.());
  const onchoose = (mode) => put(cell, controls[(entered.mode = mode)]?.());
  const was = logged === undefined ? "not logged" : (options.find(([value]) => value === logged)?.[1] ?? shown(logged));
  return h("tr", null, h("th", { scope: "row" }, title), h("td", { "data-label": "As logged:" }, was),
    h("td", null, choice(modes, entered.mode, onchoose, label("In the question"))), cell);
}

function toQuestion(saved, entries) {
  const question = { kind: saved.kind, vary: [], assume: saved.assume ? [saved.assume] : [], facts: {} };
  for (const { input, entered, title, options } of entries) {
    const name = /^[\p{L}_][\p{L}\p{N}_.[\]]*$/u.test(input.name) ? input.name : `\`${input.name}\``;
    const { mode, value, low, high } = entered;
    const set = options.length ? entered.set.map(literal).join(", ") : entered.listed;
    if ((mode === "value" && value == null) || (mode === "set" && !set) || (mode === "range" && low == null && high == null)) {
      throw new Error(`Fill in the ${mode} for ${title}.`);
    }
    if (mode === "value") question.facts[input.name] = value;
    else if (mode !== "logged") question.vary.push(input.name);
    if (mode === "set") question.assume.push(`${name} in [${set}]`);
    if (mode === "range") question.assume.push([low, name, high].filter((part) => part != null).join(" <= "));
  }
  const stated = saved.outcome || (saved.expected != null && `result ${saved.relation} ${literal(saved.expected)}`);
  const yesOrNo = ["did", "would", "might"].includes(saved.kind);
  if (yesOrNo && !stated) throw new Error("Say which outcome the question is about.");
  const outcome = yesOrNo ? stated : saved.outcome; // the other kinds are about the result itself
  return { ...question, outcome, exclude_logged: Boolean(saved.exclude) && ["would", "might"].includes(saved.kind) };
}

function literal(value) {
  if (typeof value === "boolean" || /^(true|false)$/.test(value)) return String(value) === "true" ? "True" : "False";
  return typeof value === "number" || /^-?\d+(\.\d+)?$/.test(value) ? String(value) : JSON.stringify(value);
}
