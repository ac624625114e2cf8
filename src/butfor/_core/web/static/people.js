// Opening one person, editing their values, and seeing the decision for each group.

import { bound, button, choice, debounced, field, h, problem, put, shown, table } from "./dom.js";
import { outputOf } from "./reports.js";

export async function showPeople(area, investigation, run) {
  const report = JSON.parse(await outputOf(run, run.result.report));
  const editor = h("div", { class: "fields compact" });
  const outcome = h("div", { "aria-live": "polite" });
  const heading = h("h3", null, "Deciding");
  let turn = 0;

  async function decide(who) {
    const own = ++turn; // an answer that is overtaken is dropped
    try {
      const person = await investigation.call("person", { form: run.form, ...who }, run.files);
      if (own === turn) put(outcome, decisions(person.variants, report.favorable));
      return person.values;
    } catch (error) {
      if (own === turn) put(outcome, problem(error.message));
      return null;
    }
  }

  async function open(title, who) {
    const values = await decide(who);
    if (!values) return;
    const decideSoon = debounced(() => decide({ values }), 200);
    const changed = () => (put(heading, `${title}, edited`), decideSoon());
    put(heading, title);
    put(editor, report.domain.features.map((feature) => field(feature.name, control(feature, values, changed))));
  }

  const titleOf = ({ row }, index) => (row ? `Row ${row.toLocaleString("en")}` : `Possible person ${index + 1}`);
  const witnesses = report.witnesses.map((witness, index) =>
    button([h("strong", null, titleOf(witness, index)), h("small", null, change(witness))],
      () => open(titleOf(witness, index), { values: witness.a }), "listed"));
  const wanted = { row: 1 };
  const openRow = (event) => (event.preventDefault(), open(`Row ${wanted.row}`, { row: wanted.row }));

  area.append(h("h2", null, "What if this person were in another group?"), h("div", { class: "sides" },
    h("div", null,
      h("h3", null, "Witnesses"),
      witnesses.length ? witnesses : h("p", { class: "muted" }, "None was found."),
      run.form.data && h("form", { class: "row end", onsubmit: openRow },
        field("Any row of the table", bound(wanted, "row", { type: "number", min: 1, step: 1, required: true })),
        h("button", null, "Open"))),
    h("div", { class: "card" }, heading, outcome, editor)));

  const [first] = report.witnesses;
  const least = report.domain.features.map(({ name, values, min }) => [name, values[0] ?? min]);
  await open(first ? titleOf(first, 0) : "A possible person", { values: first?.a ?? Object.fromEntries(least) });
}

function change({ a, b, decision_a, decision_b }) {
  const differences = Object.keys(a).filter((name) => a[name] !== b[name]).map((name) => `${shown(a[name])} → ${shown(b[name])}`);
  return `${differences.join(", ")}: ${decision_a} → ${decision_b}`;
}

function control({ name, type, values, missing, min, max }, person, changed) {
  if (type !== "category") {
    return bound(person, name, { type: "number", min, max, step: type === "integer" ? 1 : "any" }, changed);
  }
  const options = [...values, ...(missing ? [null] : [])].map((value) => [value]);
  return choice(options, person[name], (value) => ((person[name] = value), changed()));
}

function decisions(variants, favorable) {
  const own = variants.find((variant) => variant.own)?.decision;
  const scored = variants[0].score !== null;
  const tone = (decision) => (favorable === null ? "" : decision === favorable ? "good" : "bad");
  const rows = variants.map(({ values, decision, score, own: isOwn }) =>
    h("tr", { class: decision !== own && own !== undefined && "changed" },
      h("th", { scope: "row" }, Object.values(values).map(shown).join(", "), isOwn && h("span", { class: "muted" }, " (as entered)")),
      h("td", { class: tone(decision) }, shown(decision)),
      scored && h("td", null, Number(score).toPrecision(3))));
  const headings = [Object.keys(variants[0].values).join(", "), "Decision", ...(scored ? ["Score"] : [])];
  return h("div", { class: "decisions", tabindex: 0 }, table(headings, rows));
}
