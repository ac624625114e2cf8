// The form of a question: what to put in the place of each car's logged values, and what to ask.

import { bound, button, choice, field, h, put } from "../../static/dom.js";
import { TITLES, carTabs, laneAt, newCar, redraw, rounded } from "./cars.js";

const KINDS = [["might", "Might it (ever)"], ["would", "Would it (always)"], ["did", "Did it (as logged)"]];
const MODES = [["logged", "As logged"], ["values", "Values"], ["range", "A range"]];

const blank = () => ({ kind: "might", action: "stop", car: 1, added: [], entries: [] });

export class QueryForm {
  element = h("div");
  #cells = {};
  #tabs = h("div", { class: "row spread" });
  /** Every car at every step of the log, which a supposed car keeps clear of. */
  traffic = [];
  #moment;
  #state;
  #described;
  #onchange;
  #drawing;

  /** What the user enters is kept in `state.question`. `drawing` is the button that draws a range. */
  constructor(state, described, onchange, drawing) {
    [this.#state, this.#described, this.#onchange, this.#drawing] = [state, described, onchange, drawing];
    state.question ??= blank();
    // A text is taken as it is typed. Redrawing when it loses the focus would swallow the click.
    const isTyped = ({ target }) => target.matches("input:not([type=checkbox])");
    this.element.addEventListener("input", (event) => isTyped(event) && this.#changed());
    this.element.addEventListener("change", (event) => isTyped(event) || this.#changed());
  }

  get #saved() {
    return this.#state.question;
  }

  /** The logged cars, and after them those that the question supposes. */
  get cars() {
    return [...this.#moment.cars, ...(this.#saved.kind === "did" ? [] : this.#saved.added)];
  }

  get chosen() {
    return this.cars[this.#saved.car] ? this.#saved.car : 0;
  }

  /** Make the form about a logged moment. */
  at(moment) {
    const cast = (scene) => String(scene?.cars.map(Boolean));
    const isSameCast = cast(moment) === cast(this.#moment);
    this.#moment = moment;
    if (isSameCast) this.#showLogged();
    else this.#draw();
  }

  /** Fill in the form from a query, or clear it. */
  fill({ kind, action, added, changes } = { ...blank(), changes: [] }) {
    this.#state.question = { ...blank(), kind, action, added: structuredClone(added), car: changes.at(-1)?.car ?? this.chosen };
    for (const { car, field: name, values, low, high } of changes) {
      const numbers = { mode: values.length ? "values" : "range", listed: values.join("; "), low, high };
      Object.assign(this.#entry(car, name), name in this.#described.choices ? { set: [...values] } : numbers);
    }
    this.#draw();
    this.#changed();
  }

  /** Let the chosen car be anywhere in a rectangle, heading as the lane at its middle does. */
  setRange(one, other) {
    const [heading, own] = [laneAt({ x: (one.x + other.x) / 2, y: (one.y + other.y) / 2 }), this.cars[this.chosen].angle];
    const angle = this.#entry(this.chosen, "angle");
    if (heading !== null && (angle.mode === "logged" || angle.drawn === angle.listed)) {
      Object.assign(angle, { mode: heading === own ? "logged" : "values", listed: String(heading), drawn: String(heading) });
    }
    for (const name of ["x", "y"]) {
      Object.assign(this.#entry(this.chosen, name), { mode: "range", low: Math.min(one[name], other[name]), high: Math.max(one[name], other[name]) });
    }
    this.#draw();
    this.#changed(one);
  }

  /** The positions that the question allows, as rectangles. */
  ranges() {
    if (this.#saved.kind === "did") return [];
    return this.cars.flatMap((car, index) => {
      const entries = ["x", "y"].map((name) => [name, this.#entry(index, name)]);
      if (!car || entries.every(([, { mode }]) => mode === "logged")) return [];
      const [xs, ys] = entries.map(([name, { mode, low, high, listed }]) =>
        (mode === "range" ? [[low, high]] : (mode === "values" ? numbersIn(listed) : [car[name]]).map((value) => [value, value]))
          .filter((ends) => ends.every(Number.isFinite)));
      return xs.flatMap((x) => ys.map((y) => ({ x, y })));
    });
  }

  /** Return the query for the server, or throw an error that says what is missing. */
  query() {
    const { kind, action, added } = this.#saved;
    if (kind === "did") return { moment: this.#moment, kind, action };
    const changes = this.cars.flatMap((car, index) => (car ? Object.keys(TITLES).flatMap((name) => this.#change(index, name)) : []));
    return { moment: this.#moment, kind, action, added, changes };
  }

  #change(car, name) {
    const { mode, set, listed, low, high } = this.#entry(car, name);
    if (name in this.#described.choices) return set.length ? [{ car, field: name, values: set }] : [];
    if (mode === "logged") return [];
    const [least, most] = this.#described.limits[name];
    const numbers = mode === "range" ? [low, high] : numbersIn(listed);
    if (!numbers.length || !numbers.every((value) => Number.isFinite(value) && least <= value && value <= most)) {
      throw new Error(`Fill in the ${mode} for car ${car + 1}'s ${TITLES[name].toLowerCase()}, with numbers from ${least} to ${most} and no commas.`);
    }
    return [{ car, field: name, ...(mode === "range" ? { low, high } : { values: numbers }) }];
  }

  #entry(car, name) {
    return ((this.#saved.entries[car] ??= {})[name] ??= { mode: "logged", set: [] });
  }

  #changed(gesture) {
    this.#drawTabs();
    this.#onchange(gesture);
  }

  #amend(values) {
    Object.assign(this.#saved, values);
    this.#draw();
    this.#changed();
  }

  #drawTabs() {
    const { cars, chosen } = this;
    const { added, entries } = this.#saved;
    const isChanged = (index) => Object.values(entries[index] ?? {}).some(({ mode, set }) => mode !== "logged" || set.length);
    const suppose = () => this.#amend({ added: [...added, newCar(cars, this.traffic)], car: cars.length });
    redraw(this.#tabs, carTabs(cars, chosen, (car) => this.#amend({ car }), isChanged),
      cars.length < this.#described.mostCars && button("Suppose another car", suppose, "quiet"));
  }

  #draw() {
    const { kind, action } = this.#saved;
    const rows = Object.keys(TITLES).map((name) => this.#row(name));
    redraw(this.element,
      h("div", { class: "fields pair" },
        field("Kind of question", choice(KINDS, kind, (chosen) => this.#amend({ kind: chosen }))),
        field("Action", choice([["stop"], ["move"]], action, (chosen) => (this.#saved.action = chosen)))),
      kind !== "did" && h("div", { class: "card" }, this.#tabs, rows,
        h("div", { class: "row spread tools" }, this.#drawing, button("Clear all", () => this.fill(), "quiet"))));
    this.#drawTabs();
    this.#showLogged();
  }

  #showLogged() {
    const car = this.cars[this.chosen];
    for (const [name, cell] of Object.entries(this.#cells)) {
      cell.textContent = typeof car[name] === "number" ? rounded(car[name]) : (car[name] ?? "not yet");
    }
  }

  #row(name) {
    const entry = this.#entry(this.chosen, name);
    const label = (what) => ({ "aria-label": `${what}: ${TITLES[name]}` });
    const heading = h("span", { class: "name" }, TITLES[name], " ", (this.#cells[name] = h("span", { class: "muted" })));
    const options = this.#described.choices[name];
    if (options) {
      const tick = (option) => h("label", { class: "tick" }, h("input", {
        type: "checkbox",
        checked: entry.set.includes(option),
        onchange: ({ target }) => (entry.set = options.filter((each) => (each === option ? target.checked : entry.set.includes(each)))),
      }), option);
      return h("div", { class: "change" }, heading, h("div", { class: "ticks", role: "group", ...label("Set") }, options.map(tick)));
    }
    const end = (key, what) => bound(entry, key, { type: "number", ...label(what) });
    const controls = {
      values: () => bound(entry, "listed", { ...label("Values"), placeholder: "Such as 1; 1.5" }),
      range: () => [end("low", "From"), "to", end("high", "To")],
    };
    const values = h("div", { class: "row values" }, controls[entry.mode]?.());
    const onchoose = (mode) => {
      const logged = rounded(this.cars[this.chosen][name] ?? this.#moment.step);
      Object.assign(entry, { mode, low: entry.low ?? logged, high: entry.high ?? logged, listed: entry.listed || String(logged) });
      put(values, controls[mode]?.());
    };
    const modes = this.chosen < this.#moment.cars.length ? MODES : MODES.with(0, ["logged", "As placed"]);
    return h("div", { class: "change" }, heading, choice(modes, entry.mode, onchoose, label("In the question")), values);
  }
}

const numbersIn = (text) => (text ?? "").split(/[;\s]+/).filter(Boolean).map(Number);
