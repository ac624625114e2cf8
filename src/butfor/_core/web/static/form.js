// Draws a job's form from its description in `kinds/jobs.py`. What is sent is what is shown.

import { AMEND } from "./api.js";
import { CONTROLS, GROUPS } from "./controls.js";
import { busy, button, debounced, h, muted, problem, put } from "./dom.js";

const WIDE = ["files", "columns", "features", "question"];
const isEmpty = (value) => (typeof value === "object" && value ? !Object.keys(value).length : !value);

export class Form {
  /** The value of each field that exists as the form now stands, and is not empty. */
  shown = {};
  /** Run before a job starts. Each is set by a control, under its field's name. */
  checks = {};
  #slots;
  #fields;
  #unfolded = false;
  #status = h("div");
  #listings = new Map();

  /** `values` and `files` are kept up to date. Fields that are `inherited` have no control. */
  constructor(investigation, job, { values, files, inherited = () => false, onsubmit }) {
    Object.assign(this, { investigation, values, files });
    this.#fields = job.fields;
    this.#slots = job.fields.filter((field) => !inherited(field)).map(slotOf);
    const more = button("More options", () => {
      more.ariaExpanded = String((this.#unfolded = !this.#unfolded));
      this.refresh();
    }, "quiet");
    more.ariaExpanded = "false";
    const [usual, rare] = [false, true].map((isRare) => this.#slots.filter(({ field }) => field.more === isRare));
    const grid = (slots) => h("div", { class: "fields" }, slots.map(({ heading, element }) => [heading, element]));
    const start = h("button", { class: "primary" }, job.verb);
    const refreshSoon = debounced(() => this.element.isConnected && this.refresh(), 600);
    // A text is taken as it is typed. Redrawing when it loses the focus would swallow the click.
    const isTyped = (control) => control.matches("textarea, input:not([type=checkbox], [type=file])");
    this.element = h("form", {
      oninput: ({ target }) => isTyped(target) && (this.#saveEdit(target), refreshSoon()),
      onchange: ({ target }) => isTyped(target) || target.type === "file" || this.changed(),
      onsubmit: (event) => (event.preventDefault(), busy(start, () => this.#submit(onsubmit))),
    }, grid(usual), rare.length > 0 && [more, grid(rare)], h("div", { class: "actions" }, start), this.#status);
  }

  changed() {
    this.#saveEdit(null);
    this.refresh();
  }

  #saveEdit(gesture) {
    this.showError(null);
    this.investigation.save(gesture);
  }

  /** Show the fields that now exist, and make again each control whose sources have changed. */
  refresh() {
    const existing = new Set();
    this.shown = {};
    for (const { name, when, default: usual } of this.#fields) {
      if (when && !new RegExp(when[1], "i").test(String(this.shown[when[0]] ?? ""))) continue;
      existing.add(name);
      if (!isEmpty(this.values[name] || usual)) this.shown[name] = this.values[name] || usual;
    }
    for (const slot of this.#slots) {
      const { field, element, heading } = slot;
      // Only an empty field is ever folded away.
      const isFolded = field.more && !this.#unfolded && !(field.name in this.shown) && !element.contains(document.activeElement);
      const sources = field.of.map((name) => [this.shown[name] ?? []].flat().map((value) => [value, this.files[value]]));
      const key = existing.has(field.name) ? JSON.stringify(sources) : null;
      if (key !== slot.key) slot.drawn = this.#draw(slot, (slot.key = key));
      element.hidden = !key || isFolded || slot.isBlank;
      if (element.tagName === "FIELDSET") element.disabled = !key;
      if (heading) heading.hidden = element.hidden;
    }
  }

  async #draw(slot, key) {
    const { field, body } = slot;
    const turn = (slot.turn = {});
    const isCurrent = () => slot.turn === turn && this.element.isConnected;
    delete this.checks[field.name];
    slot.fault = null;
    let control = key && CONTROLS[field.type](field, this, isCurrent);
    const isSlow = control instanceof Promise;
    if (isSlow) {
      put(body, h("p", { class: "muted", role: "status" }, "Reading the files"));
      control = await control.catch((error) => {
        if (isCurrent()) slot.fault = error;
        return problem(error.message);
      });
      if (!isCurrent()) return;
    }
    slot.isBlank = !control;
    put(body, control);
    if (!isSlow) return;
    this.investigation.save(AMEND); // it may have brought its value into line with the files
    this.refresh();
  }

  /** The names of the files that the fields hold, but for one field's. */
  namedFiles(except = null) {
    return this.#fields.filter(({ name, type }) => name !== except && type.startsWith("file")).flatMap(({ name }) => this.shown[name] ?? []);
  }

  /** Run a short action on the files that the form names. */
  call(name, given) {
    const wanted = name === "columns" ? [given.data] : this.namedFiles();
    return this.investigation.call(name, given, Object.fromEntries(wanted.map((own) => [own, this.files[own]])));
  }

  /** The columns of the chosen table, or null if there is none. */
  async listColumns() {
    const { data } = this.shown;
    if (!data) return null;
    const digest = this.files[data];
    if (!this.#listings.has(digest)) this.#listings.set(digest, this.call("columns", { data }));
    return (this.columns = await this.#listings.get(digest));
  }

  /** Show an error beside its field, or else under the form. With null, clear it. */
  showError(error, { focus = true } = {}) {
    for (const old of this.element.querySelectorAll(".refusal")) old.remove();
    for (const old of this.element.querySelectorAll("[aria-invalid]")) old.removeAttribute("aria-invalid");
    if (!error) return;
    const places = [...this.element.querySelectorAll("[data-field]")];
    const place = places.find((element) => element.dataset.field === error.field && !element.closest("[hidden]"));
    const message = Object.assign(problem(error.message), { className: "problem refusal" });
    (place ?? this.#status).append(message);
    const control = place?.matches("fieldset") ? null : [...(place?.querySelectorAll("input, select") ?? [])].at(-1);
    control?.setAttribute("aria-invalid", "true");
    if (!focus) return;
    control?.focus({ preventScroll: true });
    message.scrollIntoView({ block: "center" });
  }

  async #submit(onsubmit) {
    this.showError(null);
    this.refresh();
    let drawn;
    do await Promise.all((drawn = this.#slots.map((slot) => slot.drawn)));
    while (this.#slots.some((slot, index) => slot.drawn !== drawn[index]));
    try {
      const faulty = this.#slots.find(({ fault }) => fault);
      if (faulty) throw new Error(faulty.fault.message);
      for (const check of Object.values(this.checks)) await check();
      this.refresh();
      await onsubmit(this.shown);
    } catch (error) {
      this.showError(error);
    }
  }
}

function slotOf(field) {
  const { name, type, label, hint, heading } = field;
  const body = h("div");
  const attributes = { class: `field${WIDE.includes(type) ? " wide" : ""}`, "data-field": name };
  const help = hint && h("small", { id: `hint-${name}` }, hint);
  const isLarge = type === "features" || type === "question";
  const element = GROUPS.includes(type)
    ? h("fieldset", attributes, h("legend", { class: isLarge && "unseen" }, label), isLarge ? [hint && muted(hint), body] : [body, help])
    : h("div", attributes, h("span", null, h("label", { for: `field-${name}` }, label)), body, help);
  return { field, element, body, heading: heading && h("h3", null, heading) };
}
