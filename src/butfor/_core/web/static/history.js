// An investigation's runs, and any two of them side by side.

import { choice, field, h, hidden, link, muted, put, table, when } from "./dom.js";
import { reportOf } from "./reports.js";
import { askedOf, outcomeOf, titleOf } from "./run.js";

const POLL_MILLISECONDS = 1000;

export async function showHistory(area, investigation) {
  const rows = h("div");
  const row = (run) => h("tr", null,
    h("th", { scope: "row" }, link(`Run ${run.number}`, investigation.page("runs", run.number), null), h("small", null, when(run.started))),
    h("td", null, outcomeOf(run), h("small", null, run.result?.asked?.[0]?.text ?? titleOf(investigation, run), run.parent && `, from run ${run.parent}`)));
  let { runs } = investigation;
  put(area, h("h2", null, "History"), muted("A run keeps its own files, settings and results, whatever you change later."),
    runs.length ? rows : muted("There is none yet."), runs.length > 1 && chooser(investigation, runs.slice(-2).map(({ number }) => number)));
  for (;;) {
    put(rows, table(["Run", "Result"], runs.toReversed().map(row)));
    const before = JSON.stringify(runs);
    while (JSON.stringify(runs) === before) {
      if (!area.isConnected || !runs.some(({ status }) => status === "running")) return;
      await new Promise((done) => setTimeout(done, POLL_MILLISECONDS));
      runs = await investigation.listRuns();
    }
  }
}

function chooser(investigation, numbers) {
  const options = investigation.runs.map((run) => [run.number, `Run ${run.number}: ${titleOf(investigation, run)}`]);
  const onsubmit = (event) => (event.preventDefault(), (location.hash = investigation.page("compare", ...numbers)));
  return h("form", { class: "row end", onsubmit },
    ["One run", "Another run"].map((label, side) => field(label, choice(options, numbers[side], (number) => (numbers[side] = number)))),
    h("button", null, "Compare"));
}

export async function showComparison(area, investigation, numbers) {
  const runs = await Promise.all(numbers.slice(0, 2).map((number) => investigation.run(number)));
  const reports = await Promise.all(runs.map(reportOf));
  const headings = () => [hidden("What"), ...runs.map(({ number }) => link(`Run ${number}`, investigation.page("runs", number), null))];
  const sideBySide = (sides) => table(headings(), rowsOf(sides), { class: "compared" });
  put(area, h("h2", null, `Runs ${runs.map(({ number }) => number).join(" and ")}`), muted("The rows that differ are marked."),
    h("h3", null, "What was found"), sideBySide(runs.map((run, side) => [{ label: "Answer", text: outcomeOf(run) }, ...figuresOf(reports[side])])),
    h("h3", null, "What was asked"), sideBySide(runs.map((run) => [{ label: "Job", text: titleOf(investigation, run) }, ...askedOf(run)])),
    runs.map((run, side) => reports[side] && h("details", null, h("summary", null, `The whole report of run ${run.number}`), reports[side])),
    chooser(investigation, runs.map(({ number }) => number)));
}

/** The figures that a report opens with and, as minor ones, the rows of its main tables. */
function figuresOf(report) {
  const figures = [];
  for (const part of report?.querySelector("dl")?.children ?? []) {
    if (part.tagName === "DT") figures.push({ label: part.textContent, text: "" });
    else figures.at(-1).text += `${part.textContent}\n`;
  }
  for (const row of report?.querySelectorAll("section > .scroll thead + tbody tr") ?? []) {
    const [headings, [name, ...cells]] = [[...row.closest("table").tHead.rows[0].cells].slice(1), row.cells];
    const texts = cells.map((cell, index) => cell.firstChild?.nodeType === Node.TEXT_NODE && `${headings[index].textContent}: ${cell.firstChild.data}\n`);
    const section = row.closest("section").querySelector("h2, h3")?.textContent;
    figures.push({ label: [section, name.textContent].filter(Boolean).join(": "), text: texts.filter(Boolean).join(""), minor: true });
  }
  return figures;
}

/** A row for each label of either side. A minor one is there only if it differs. */
function rowsOf(sides) {
  return [...new Map(sides.flat().map(({ label, minor }) => [label, minor]))].map(([label, minor]) => {
    const texts = sides.map((rows) => rows.filter((row) => row.label === label).map(({ text }) => text).join("") || "none");
    const differs = texts[0] !== texts[1];
    return (differs || !minor) && h("tr", { class: differs && "changed" },
      h("th", { scope: "row" }, label, differs && hidden(" (differs)")), texts.map((text) => h("td", null, text)));
  });
}
