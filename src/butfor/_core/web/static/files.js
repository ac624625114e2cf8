// Choosing a file: upload one, or take one from this or an earlier investigation.

import { api } from "./api.js";
import { choice, h, problem, put } from "./dom.js";

/** The files of other investigations, one for each name, the latest first. */
export async function filesElsewhere(investigation) {
  const found = new Map();
  for (const { id, files } of await api("investigations")) {
    for (const name of id === investigation.id ? [] : files) if (!found.has(name)) found.set(name, id);
  }
  return found;
}

/**
 * A card that keeps `investigation.state[key]` as the name of a file.
 * With `pick`, several files can be uploaded at once, and `pick` names the one that is meant.
 */
export function fileCard(investigation, elsewhere, { key, title, hint, fits = () => true, pick, onchange }) {
  const { state } = investigation;
  const list = h("div");
  const status = h("div", { role: "status" });

  async function settle(work) {
    put(status, h("small", null, "Copying the file"));
    try {
      state[key] = await work();
      await investigation.save();
      put(status);
      await onchange?.();
    } catch (error) {
      put(status, problem(error.message));
    }
  }

  const choose = (name) => settle(async () => {
    if (name && !investigation.files.includes(name)) await investigation.copy(elsewhere.get(name), name);
    return name;
  });

  const upload = ({ target }) => settle(async () => {
    const files = [...target.files];
    target.value = "";
    for (const file of files) await investigation.upload(file);
    state[key] = pick ? pick(files.map((file) => file.name)) : files[0].name;
    showList();
    return state[key];
  });

  function showList() {
    const names = [...new Set([...investigation.files, ...elsewhere.keys()])];
    const options = names.filter((name) => name === state[key] || fits(name)).map((name) => [name]);
    put(list, choice([[null, "None"], ...options], state[key] ?? null, choose, { "aria-label": title }));
  }

  showList();
  const input = h("input", { type: "file", class: "unseen", multiple: Boolean(pick), onchange: upload });
  return h("div", { class: "card file" }, h("h3", null, title), h("small", null, hint), list,
    h("label", { class: "button" }, `Upload ${title.toLowerCase()}`, input), status);
}

export const isTable = (name) => /\.(csv|tsv|data|txt|parquet|xlsx)$/i.test(name);
export const isToml = (name) => /\.toml$/i.test(name);
