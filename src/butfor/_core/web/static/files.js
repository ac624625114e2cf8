// Choosing files: upload them, or take them from this or an earlier investigation.

import { api, fileAt } from "./api.js";
import { button, choice, download, h, hidden, note, problem, put } from "./dom.js";

/** Keeps a name in `form.values` or, for the type "files", a list. `form.files` has each one's digest. */
export function fileControl({ name, type, label, pattern }, form, attributes) {
  const isSeveral = type === "files";
  const [offer, list, status] = [h("span", { style: "display: contents" }), h("ul", { class: "chosen" }), h("div", { role: "status" })];
  const chosen = () => [form.values[name] ?? []].flat();
  let offered = [];

  /** `files` are pairs of a name and a digest. Runs keep their own, and Undo brings back the old. */
  function choose(given) {
    const files = given.map(([own, digest]) => {
      // Another field's file is not replaced: this one gets a name of its own.
      const isTaken = form.namedFiles(name).includes(own) && form.files[own] !== digest;
      return [isTaken ? `${digest.slice(0, 8)}-${own}` : own, digest];
    });
    const replaced = files.filter(([own, digest]) => (form.files[own] ?? digest) !== digest).map(([own]) => own);
    const names = files.map(([own]) => own);
    Object.assign(form.files, Object.fromEntries(files));
    set(isSeveral ? [...new Set([...chosen(), ...names])] : (names[0] ?? null));
    put(status, replaced.length > 0 && note(`This is another version of ${replaced.join(", ")}. Earlier runs keep theirs, and Undo brings it back.`));
  }

  function set(value) {
    form.values[name] = value;
    show();
    form.changed();
  }

  async function upload({ target }) {
    // The files of a folder keep their places within it.
    const named = [...target.files].map((file) => [file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name, file])
      .filter(([own, file]) => !file.webkitRelativePath || !/(^|\/)(\.|__pycache__)/.test(own));
    target.value = "";
    if (!named.length) return;
    put(status, h("small", null, "Copying"));
    form.checks[name] = () => Promise.reject(new Error("Wait until the files are copied."));
    try {
      const files = [];
      for (const [own, file] of named) files.push([own, await form.investigation.upload(own, file)]);
      choose(files);
    } catch (error) {
      put(status, problem(error.message));
    } finally {
      delete form.checks[name];
    }
  }

  function show() {
    const own = isSeveral ? [] : chosen().map((file) => [[[file, form.files[file]]], file]);
    const others = offered
      .filter((file) => new RegExp(pattern, "i").test(file.name) && !(chosen().includes(file.name) && form.files[file.name] === file.digest))
      .map((file) => [[[file.name, file.digest]], `${file.name} (${file.id === form.investigation.id ? "this investigation" : file.title})`]);
    const options = [[[], isSeveral ? "Add an earlier file" : "None"], ...own, ...others];
    const hadFocus = offer.contains(document.activeElement);
    put(offer, choice(options, own[0]?.[0], choose, attributes));
    if (hadFocus) offer.firstChild.focus();
    put(list, chosen().map((file) => h("li", null,
      download(isSeveral ? file : ["Download", hidden(` ${file}`)], fileAt(file, form.files[file]), null),
      isSeveral && button("Remove", () => set(chosen().filter((other) => other !== file)), "quiet", `Remove ${file}`))));
  }

  const uploader = (text, more) => h("label", { class: "button" }, text, hidden(`: ${label}`), h("input", { type: "file", class: "unseen", onchange: upload, ...more }));
  show();
  api("files").then((files) => ((offered = files), show()));
  return [
    h("div", { class: "picker" }, offer, uploader("Upload", { multiple: isSeveral }), isSeveral && uploader("Upload a folder", { webkitdirectory: true })),
    list, status,
  ];
}
