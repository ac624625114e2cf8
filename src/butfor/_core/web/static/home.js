// The first page: start an investigation, or go back to one.

import { about, api } from "./api.js";
import { button, h, hidden, put, table } from "./dom.js";

const KINDS = [
  {
    kind: "audit",
    title: "Audit a model",
    summary: "Would anyone be decided otherwise, but for their sex, race or age? Find out who, how often and why.",
  },
  {
    kind: "ask",
    title: "Question a decision",
    summary: "Did a program or a model decide so? Would it, or might it, had things been different?",
  },
  ...about.examples,
];

export async function showHome(page) {
  document.title = "butfor";
  const saved = await api("investigations");
  put(page,
    h("h1", { class: "hero" }, "Ask an automated decision what it would have done."),
    h("p", { class: "muted" }, "Every answer comes with evidence that anyone can replay. Your files stay on this computer."),
    h("div", { class: "cards even" }, KINDS.map(starter)),
    h("h2", null, "Your investigations"),
    saved.length
      ? table(["Title", "Last changed", hidden("Actions")], saved.map((each) => row(each, page)))
      : h("p", { class: "muted" }, "None yet. Each is saved as you work, and is still here after a restart."));
}

function starter({ kind, title, summary }) {
  const start = async () => {
    location.hash = `#/${(await api("investigations", "POST", { kind, title })).id}`;
  };
  return h("div", { class: "card starter" }, h("h2", null, title), h("p", { class: "muted" }, summary),
    button("Start", start, "primary", `Start: ${title}`));
}

function row({ id, title, changed, files }, page) {
  const remove = async () => {
    if (!confirm(`Delete “${title}”, with its files and reports?`)) return;
    await api(`investigations/${id}`, "DELETE");
    await showHome(page);
  };
  const when = new Date(1000 * changed).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return h("tr", null,
    h("td", null, h("a", { href: `#/${id}` }, title), h("small", null, files.slice(0, 4).join(", "))),
    h("td", null, when),
    h("td", { class: "number" }, button("Delete", remove, "quiet", `Delete ${title}`)));
}
