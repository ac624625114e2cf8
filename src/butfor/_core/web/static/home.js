// The first page: say what you have and what you need, or go back to an investigation.

import { about, api } from "./api.js";
import { busy, button, h, hidden, link, muted, put, table, when } from "./dom.js";

export async function showHome(page) {
  document.title = "butfor";
  const saved = await api("investigations");
  const kinds = Object.entries(about.kinds);
  const haves = [...new Set(kinds.map(([, kind]) => kind.have))];
  put(page,
    h("h1", { class: "hero" }, "Ask an automated decision what it would have done."),
    muted("Every answer comes with evidence that anyone can check. Your files stay on this computer, and each job has a sample."),
    h("h2", null, "What do you have, and what do you need?"),
    haves.map((have) => h("div", { class: "have" }, h("h3", null, have),
      h("div", { class: "needs" }, kinds.filter(([, kind]) => kind.have === have).map(starter)))),
    h("h2", null, "Your investigations"),
    saved.length
      ? table(["Title", "Last changed", hidden("Actions")], saved.map((investigation) => row(investigation, page)))
      : muted("None yet. Each is saved as you work, and is still here after a restart."));
}

function starter([kind, { title, need }]) {
  const start = ({ currentTarget }) => busy(currentTarget, async () => {
    location.hash = `#/${await api("investigations", "POST", { kind, title })}`;
  });
  return button([title, h("small", null, need)], start, "need");
}

function row({ id, title, changed, number, result }, page) {
  const remove = async () => {
    if (!confirm(`Delete “${title}”, with all its files and runs? This cannot be undone.`)) return;
    await api(`investigations/${id}`, "DELETE");
    await showHome(page);
  };
  return h("tr", null,
    h("td", null, link(title, `#/${id}`, null), result && h("small", null, link(`Run ${number}`, `#/${id}/runs/${number}`, null), `: ${result.headline}`)),
    h("td", null, when(changed)),
    h("td", { class: "number" }, button("Delete", remove, "quiet", `Delete ${title}`)));
}
