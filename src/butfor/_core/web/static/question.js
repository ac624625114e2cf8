// A question's form, made from a subject's inputs. Every value stays a text: the server parses it.

import { bound, choice, debounced, field, h, muted, note, put, table, tick, ticks } from "./dom.js";

const KINDS = [
  ["might", "Might it… (in any scenario)"],
  ["would", "Would it… (in every scenario)"],
  ["did", "Did it… (as logged)"],
  ["boundary", "Where does it change?"],
  ["why", "Which facts force it?"],
];
const RELATIONS = [["==", "is"], ["!=", "is not"], ["<", "is below"], [">", "is above"], ["<=", "is at most"], [">=", "is at least"]];
const READINGS = [[null, "Choose one"], ["number", "A number"], ["text", "A text"], ["truth", "True or false"]];
const MODES = { logged: "As logged", value: "A value", range: "A range", set: "One of a set", any: "Anything" };
const MOST_ROWS = 60;

export async function questionControl({ name }, form, isCurrent) {
  if (!form.shown.subject) return null;
  const described = await form.call("open", { form: form.shown }).catch((error) => (error.field ? null : Promise.reject(error)));
  if (!described) return muted("The question can be written once the fields above are filled in.");
  if (!isCurrent()) return null;
  const saved = (form.values[name] = { kind: "might", relation: "==", inputs: {}, ...form.values[name] });
  const [asked, rows] = [h("div", { class: "fields" }), h("div")];
  const readBack = h("div", { class: "read-back", role: "status" });
  let turn = 0;

  const word = () => form.call("read_back", { form: { ...form.shown, [name]: saved } });
  const rewordSoon = debounced(async () => {
    if (!isCurrent()) return;
    const own = turn;
    const [text, error] = await word().then((sentence) => [sentence], (refusal) => [null, refusal]);
    if (own !== turn) return;
    put(readBack, error ? muted(error.message) : h("p", null, text)).ariaBusy = "false";
    if (error?.field && turn > 1) form.showError(error, { focus: false });
  });
  function reword() {
    turn++;
    readBack.ariaBusy = "true";
    rewordSoon();
  }

  function showRows(filter = "") {
    const isChanged = (input) => (saved.inputs[input.name]?.mode ?? "logged") !== "logged";
    const matching = described.inputs.filter((input) => `${input.title} ${input.name}`.toLowerCase().includes(filter.toLowerCase()));
    const first = new Set(matching.slice(0, MOST_ROWS));
    const listed = described.inputs.filter((input) => first.has(input) || isChanged(input)); // a change is never out of sight
    put(rows, table(["Input", "As logged", "In the question", "Values"], listed.map((input) => row(input, saved)), { class: "form stacked" }),
      matching.length > MOST_ROWS && muted(`${matching.length - MOST_ROWS} more: find them by name.`));
  }

  showAsked(asked, described, saved);
  showRows();
  reword();
  form.checks[name] = word;
  return h("div", { oninput: reword },
    h("h3", null, described.title), described.notes.map(note), asked,
    described.inputs.length > MOST_ROWS && field("Find an input", h("input", { type: "search", oninput: ({ target }) => showRows(target.value) })),
    rows, h("h3", null, "Your question"), readBack);
}

/** The kind of question, and its outcome. A control that would play no part is hidden. */
function showAsked(area, { results, reading }, saved) {
  const set = (key) => (value) => ((saved[key] = value), fit());
  const expected = h("div", { "data-field": "expected" });
  function showExpected() {
    const result = results.find((own) => own.name === saved.part) ?? results[0] ?? { options: [], suggestions: [] };
    put(expected, field("This value", valueControl(result, saved, "expected")));
  }
  saved.reading ??= reading;
  const parts = results.map(({ name, title }) => [name, title]);
  const stated = [
    results.length > 1 && field("Part of the result", choice(parts, saved.part, (part) => ((saved.part = part), showExpected()))),
    field(`Outcome: ${results.length === 1 ? results[0].title : "the result"}`, choice(RELATIONS, saved.relation, set("relation"))),
    expected,
    !results.length && field("Compared as", choice(READINGS, saved.reading ?? null, set("reading")), "The code does not state its type."),
  ].filter(Boolean);
  const exclude = tick("Leave out the logged scenario", saved.exclude, set("exclude"));
  function fit() {
    for (const control of stated) control.hidden = Boolean(saved.outcome) || !["did", "would", "might"].includes(saved.kind);
    exclude.hidden = !["would", "might"].includes(saved.kind);
  }
  showExpected();
  fit();
  put(area, field("Kind of question", choice(KINDS, saved.kind, set("kind"))), stated,
    field("Or write the outcome", bound(saved, "outcome", {}, fit), "Optional, such as: result > 0 and count == 1"),
    field("Also assume", bound(saved, "assume"), "Optional, such as: a < b"), exclude);
}

function valueControl({ options, suggestions }, holder, key, attributes = {}) {
  if (options.length) {
    if (!options.some(([value]) => value === holder[key])) holder[key] = options[0][0];
    return choice(options, holder[key], (value) => (holder[key] = value), attributes);
  }
  const list = suggestions.length > 0 && h("datalist", { id: crypto.randomUUID() }, suggestions.map((text) => h("option", null, text)));
  return [bound(holder, key, { ...attributes, list: list && list.id }), list];
}

function row(input, saved) {
  const { name, title, type, logged, options, modes } = input;
  const entered = Object.hasOwn(saved.inputs, name) ? saved.inputs[name] : (saved.inputs[name] = {});
  if (!modes.includes(entered.mode)) entered.mode = modes[0];
  entered.set = options.map(([value]) => value).filter((value) => entered.set?.includes(value));
  const label = (what) => ({ "aria-label": `${what}: ${title}` });
  const controls = {
    value: () => valueControl(input, entered, "value", label("Value")),
    range: () => h("div", { class: "row" }, bound(entered, "low", label("From")), "to", bound(entered, "high", label("To"))),
    set: () => (options.length ? ticks(options, entered.set, (set) => (entered.set = set), `Set: ${title}`)
      : bound(entered, "listed", { ...label("Set"), placeholder: "1; 2; 5" })),
  };
  const cell = h("td", { class: "values", "data-field": `input ${name}` }, controls[entered.mode]?.());
  const onchoose = (mode) => put(cell, controls[(entered.mode = mode)]?.());
  return h("tr", null, h("th", { scope: "row" }, title, h("small", null, type)), h("td", { "data-label": "As logged:" }, logged ?? "not logged"),
    h("td", null, choice(modes.map((mode) => [mode, MODES[mode]]), entered.mode, onchoose, label("In the question"))), cell);
}
